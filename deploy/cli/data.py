"""`sponge data`."""

import shlex
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from deploy import api
from deploy.cli.check_page import print_check
from deploy.cli.options import Backbone, Json, Notes, group
from deploy.cli.printing import print_json, print_table
from deploy.cli.reading import reading_notes

app = group("Check, import, partition or invent files of notes.")

Labels = Annotated[
    Path | None, Option(metavar="FILE", help="A study's own labels: a table of codes and titles.")
]


@app.command()
@reading_notes
def check(notes: Notes, labels: Labels = None, as_json: Json = False, **reading: Any) -> None:
    """Show what a file holds, how it is read, and what would be left out."""
    found = api.check_data(notes, labels=labels, **reading)
    if as_json:
        print_json(asdict(found))
    else:
        print_check(found)


@app.command("import")
@reading_notes
def import_(
    source: Annotated[
        str,
        Argument(metavar="SOURCE", help="mimic, codiesp, rumedprime, brat, texts, fhir or omop."),
    ],
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Its folders, zips or files.")],
    out: Annotated[Path, Option(metavar="FILE", help="A .jsonl or .jsonl.gz file.")],
    recipe: Annotated[
        str, Option(help="default keeps the codes. published labels as Papaioannou et al. did.")
    ] = "default",
    language: Annotated[str | None, Option(metavar="CODE", help="Only the texts in it.")] = None,
    full_text: Annotated[
        bool, Option("--full-text", help="Keep MIMIC's whole discharge summaries.")
    ] = False,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Turn a corpus or a hospital's export into one file of notes."""
    done = api.import_data(
        source, paths, out, recipe=recipe, language=language, full_text=full_text, **reading
    )
    _warn(done.warnings)
    if as_json:
        print_json(asdict(done))
        return
    splits = ", ".join(f"{count} {split}" for split, count in done.splits.items())
    print(f"Wrote {done.notes} notes of {done.patients} patients to {out}{splits and ': '}{splits}")
    print(
        f"{done.notes_with_a_category / done.notes:.2%} of the notes and "
        f"{done.codes_with_a_category / max(done.codes, 1):.2%} of the {done.codes} codes get one "
        f"of {done.categories} categories."
    )
    for what, count in done.left_out.items():
        print(f"{what}, left out: {count}.")
    print(f"See how it reads with: sponge data check {shlex.quote(str(out))}")


@app.command()
@reading_notes
def partition(
    notes: Notes,
    out: Annotated[Path, Option(metavar="FOLDER", help="New, or an earlier partition.")],
    clinics: Annotated[int | None, Option(metavar="N", help="How many. [default: 4]")] = None,
    skew: Annotated[str, Option(help="none, diagnoses or sizes.")] = "none",
    alpha: Annotated[float, Option(help="Of the Dirichlet skew. Lower is more uneven.")] = 0.5,
    by: Annotated[str | None, Option(metavar="COLUMN", help="A clinic for each value.")] = None,
    seed: int = 0,
    labels: Labels = None,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Deal one corpus's patients to clinics, and write their study file."""
    done = api.partition(
        notes,
        out,
        clinics=clinics,
        skew=skew,
        alpha=alpha,
        by=by,
        seed=seed,
        labels=labels,
        **reading,
    )
    _warn(done.warnings)
    if as_json:
        print_json(asdict(done) | {"study": str(done.study), "picture": str(done.picture)})
        return
    rows = [
        (c.name, " ".join(c.commonest), c.patients, c.notes, *c.splits.values())
        for c in done.clinics
    ]
    print_table(
        [("clinic", "commonest", "patients", "notes", "train", "dev", "test"), *rows], left=2
    )
    print(f"\nThe mix is drawn in {done.picture}. Run the study with:")
    print(f"sponge simulate {shlex.quote(str(done.study))} --out runs/partition")


@app.command()
def synth(
    folder: Annotated[Path | None, Argument(metavar="[FOLDER]", help="The same as --out.")] = None,
    out: Annotated[Path | None, Option(metavar="FOLDER", help="A new folder.")] = None,
    clinics: Annotated[int, Option(help="How many.")] = 4,
    notes: Annotated[int, Option(help="In the largest clinic. The smallest has a third.")] = 150,
    seed: int = 0,
    backbone: Backbone = None,
) -> None:
    """Write clinics of synthetic notes, and a study file for them."""
    target = out or folder
    if target is None or (out and folder):
        raise BadParameter("name one folder, as in --out synthetic.")
    study = api.synthesize(target, clinics=clinics, notes=notes, seed=seed, backbone=backbone)
    print(f"Wrote {clinics} synthetic clinics to {target}. Run them with:")
    print(f"sponge simulate {shlex.quote(str(study))} --out runs/synthetic")


def _warn(warnings: Sequence[str]) -> None:
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)
