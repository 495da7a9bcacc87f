"""`sponge data`."""

import shlex
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

import deploy
from deploy.cli.options import Backbone, Json, Notes, group
from deploy.cli.printing import print_json, print_table

_SHOWN = 15

app = group("Check or invent files of notes.")


@app.command()
def check(notes: Notes, as_json: Json = False) -> None:
    """Show what a file holds, and what would be left out."""
    from sponge_core.codes.ccsr import category_titles

    found = deploy.check_data(notes)
    if as_json:
        print_json(asdict(found))
        return
    splits = ", ".join(f"{count} {split}" for split, count in found.splits.items())
    print(f"{found.notes} usable notes of {found.patients} patients: {splits}")
    titles = category_titles()
    _print_first("Categories", [(c, titles[c], n) for c, n in found.labels.items()])
    _print_first("Codes with no category", list(found.unmapped.items()))
    if found.warnings:
        print("\nWarnings", *found.warnings, sep="\n")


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
    study = deploy.synthesize(target, clinics=clinics, notes=notes, seed=seed, backbone=backbone)
    print(f"Wrote {clinics} synthetic clinics to {target}. Run them with:")
    print(f"sponge simulate {shlex.quote(str(study))} --out runs/synthetic")


def _print_first(heading: str, rows: Sequence[Sequence[object]]) -> None:
    if rows:
        rest = f"; the commonest {_SHOWN} are shown, and --json gives all" * (len(rows) > _SHOWN)
        print(f"\n{heading}: {len(rows)}, each with its count of notes{rest}")
        print_table(rows[:_SHOWN], left=len(rows[0]) - 1)
