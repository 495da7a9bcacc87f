"""The `sponge data` commands."""

import shlex
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option

from deploy import api
from deploy.cli.options import Backbone, Json, Notes, Seed, command_group, with_note_options
from deploy.cli.printing import print_json, print_table, print_warnings

if TYPE_CHECKING:
    from sponge_core.data.importers.run import ImportSummary

app = command_group("Check, import, partition or generate files of notes.")

_LABELS = "A table of codes and titles to use as the categories, instead of CCSR."
_SOURCE = "The kind of source: mimic, codiesp, rumedprime, brat, texts, fhir or omop."
_PATHS = "The source's folders, zip archives or files."
_RECIPE = (
    "How notes are labelled: default keeps their codes, and published labels them as Papaioannou "
    "et al. (LREC 2022) did, by exact matches and without rare categories."
)
_LANGUAGE = "Import the texts in this language, such as en for CodiEsp's translations."
_FULL_TEXT = "Keep MIMIC's whole discharge summaries, not only what was known at admission."
_OUT = "The .jsonl or .jsonl.gz file to write: a new one, or an earlier import to replace."
_CODE_SYSTEM = (
    "Read a FHIR code system or an OMOP vocabulary that Sponge does not know as ICD-10 or ICD-9, "
    "as in urn:oid:2.999.1=10. Repeat it."
)
_CODES_SHOWN = 8
_PARTITION = "The folder to write: a new one, or an earlier partition to replace."
_CLINICS = "How many clinics to make, at most 200. By default 4."
_SKEW = "How the clinics differ: none, diagnoses (in their mix of categories) or sizes."
_ALPHA = "The Dirichlet concentration of --skew. A lower one makes the clinics more uneven."
_BY = "Make a clinic for each value of this column, instead of dealing patients at random."
_SYNTH = "The new folder to write. Give it either as FOLDER or as --out."
_NOTES = "How many notes the largest clinic has. The smallest has a third as many."

Labels = Annotated[Path | None, Option(metavar="FILE", help=_LABELS)]


@app.command()
@with_note_options
def check(notes: Notes, labels: Labels = None, as_json: Json = False, **reading: Any) -> None:
    """Show what a file of notes holds, how it is read, and what would be left out."""
    from sponge_core.data.check_text import check_lines

    result = api.check_data(notes, labels=labels, **reading)
    if as_json:
        print_json(asdict(result))
    else:
        print(*check_lines(result), sep="\n")


@app.command("import")
@with_note_options
def import_(
    source: Annotated[str, Argument(metavar="SOURCE", help=_SOURCE)],
    paths: Annotated[list[Path], Argument(metavar="PATH...", help=_PATHS)],
    out: Annotated[Path, Option(metavar="FILE", help=_OUT)],
    recipe: Annotated[str, Option(help=_RECIPE)] = "default",
    language: Annotated[str | None, Option(metavar="CODE", help=_LANGUAGE)] = None,
    full_text: Annotated[bool, Option("--full-text", help=_FULL_TEXT)] = False,
    code_system: Annotated[list[str] | None, Option(metavar="SYSTEM=10", help=_CODE_SYSTEM)] = None,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Turn a corpus or a hospital's export into one file of notes."""
    pairs = (pair.rpartition("=") for pair in code_system or ())
    result = api.import_data(
        source,
        paths,
        out,
        recipe=recipe,
        language=language,
        full_text=full_text,
        code_systems={system: version for system, _, version in pairs},
        **reading,
    )
    print_warnings(result.warnings)
    if as_json:
        print_json(asdict(result))
        return
    _print_import(result, out)
    check_command = ["sponge", "data", "check", str(out)]
    for option in ("own_codes", "ccsr_file", "icd10_edition"):
        if option in reading:
            check_command += [f"--{option.replace('_', '-')}", str(reading[option])]
    print(f"See how it reads with: {shlex.join(check_command)}")


def _print_import(result: "ImportSummary", out: Path) -> None:
    splits = ", ".join(f"{count} {split}" for split, count in result.splits.items())
    written = f"Wrote {result.notes} notes of {result.patients} patients to {out}"
    print(f"{written}: {splits}" if splits else written)
    notes_share = result.notes_with_a_category / result.notes
    codes_share = result.codes_with_a_category / max(result.codes, 1)
    print(
        f"{notes_share:.2%} of the notes and {codes_share:.2%} of the {result.codes} codes get one "
        f"of {result.categories} categories."
    )
    for reason, count in result.left_out.items():
        print(f"{reason}, left out: {count}.")
    if result.unlabelled_codes:
        print("Codes that became no label, and how often:")
    for reason, codes in result.unlabelled_codes.items():
        commonest = ", ".join(f"{code} ({n})" for code, n in islice(codes.items(), _CODES_SHOWN))
        hidden = len(codes) - _CODES_SHOWN
        more = f", and {hidden} more that --json lists" if hidden > 0 else ""
        print(f"  {reason}: {commonest}{more}")


@app.command()
@with_note_options
def partition(
    notes: Notes,
    out: Annotated[Path, Option(metavar="FOLDER", help=_PARTITION)],
    clinics: Annotated[int | None, Option(metavar="N", help=_CLINICS)] = None,
    skew: Annotated[str, Option(help=_SKEW)] = "none",
    alpha: Annotated[float, Option(help=_ALPHA)] = 0.5,
    by: Annotated[str | None, Option(metavar="COLUMN", help=_BY)] = None,
    seed: Seed = 0,
    labels: Labels = None,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Divide one corpus's patients among clinics, and write a study file for them."""
    result = api.partition(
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
    print_warnings(result.warnings)
    if as_json:
        print_json(asdict(result) | {"study": str(result.study), "picture": str(result.picture)})
        return
    rows = [
        (c.name, " ".join(c.commonest), c.patients, c.notes, *c.splits.values())
        for c in result.clinics
    ]
    header = ("clinic", "commonest", "patients", "notes", "train", "dev", "test")
    print_table([header, *rows], left=2)
    print(f"\nThe mix is drawn in {result.picture}. Run the study with:")
    print(f"sponge simulate {shlex.quote(str(result.study))} --out runs/partition")


@app.command()
def synth(
    folder: Annotated[Path | None, Argument(metavar="[FOLDER]", help=_SYNTH)] = None,
    out: Annotated[Path | None, Option(metavar="FOLDER", help=_SYNTH)] = None,
    clinics: Annotated[int, Option(help="How many clinics to make.")] = 4,
    notes: Annotated[int, Option(help=_NOTES)] = 150,
    seed: Seed = 0,
    backbone: Backbone = None,
) -> None:
    """Write clinics of synthetic notes, and a study file for them.

    The clinics differ in size, language and mix of diagnoses. Scores on their notes are no evidence
    of quality.
    """
    target = out or folder
    if target is None or (out and folder):
        raise BadParameter("name one folder, as in --out synthetic.")
    study = api.synthesize(target, clinics=clinics, notes=notes, seed=seed, backbone=backbone)
    print(f"Wrote {clinics} synthetic clinics to {target}. Run them with:")
    print(f"sponge simulate {shlex.quote(str(study))} --out runs/synthetic")
