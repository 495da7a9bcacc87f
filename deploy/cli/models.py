"""Commands that use an exported model."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

import deploy
from deploy.cli.options import Backbone, Json, Model, Notes
from deploy.cli.printing import fraction, print_json, print_table
from deploy.cli.progress import showing_progress

Split = Annotated[str | None, Option(metavar="S", help="Only train, dev or test notes.")]
Clinic = Annotated[
    str | None,
    Option(metavar="NAME", help="Read the model as did best on this clinic's dev notes."),
]
Head = Annotated[str | None, Option(metavar="NAME", help="Use this head, instead of all (Hydra).")]


def predict(
    model: Model,
    notes: Notes,
    out: Annotated[Path, Option(metavar="FILE", help="A .csv or .jsonl file.")],
    split: Split = None,
    top: Annotated[
        int | None, Option(metavar="K", help="Categories for each note. [default: 10]")
    ] = None,
    every: Annotated[bool, Option("--all", help="Every category for each note.")] = False,
    clinic: Clinic = None,
    head: Head = None,
    backbone: Backbone = None,
) -> None:
    """Rank the likely diagnoses of each note. It needs no labels."""
    if every and top is not None:
        raise BadParameter("give --top or --all, not both.")
    with showing_progress() as progress:
        rows = deploy.predict(
            model,
            notes,
            out,
            split=split,
            top=None if every else 10 if top is None else top,
            clinic=clinic,
            head=head,
            backbone=backbone,
            progress=progress,
        )
    print(f"Wrote {len(rows)} rows for {len({row.id for row in rows})} notes to {out}")


def evaluate(
    model: Model,
    notes: Notes,
    split: Split = None,
    clinic: Clinic = None,
    head: Head = None,
    backbone: Backbone = None,
    as_json: Json = False,
) -> None:
    """Score a model on labelled notes."""
    with showing_progress() as progress:
        metrics = deploy.evaluate(
            model,
            notes,
            split=split,
            clinic=clinic,
            head=head,
            backbone=backbone,
            progress=progress,
        )
    fields = asdict(metrics)
    if as_json:
        print_json(fields)
    else:
        print_table([(k, v if isinstance(v, int) else fraction(v)) for k, v in fields.items()])
