"""Commands that use an exported model."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from deploy import api
from deploy.cli.options import Backbone, Json, Model, Notes
from deploy.cli.printing import fraction, print_json, print_table
from deploy.cli.progress import showing_progress
from deploy.cli.reading import reading_notes

Split = Annotated[str | None, Option(metavar="S", help="Only train, dev or test notes.")]
Clinic = Annotated[
    str | None,
    Option(metavar="NAME", help="Read the model as did best on this clinic's dev notes."),
]
Head = Annotated[str | None, Option(metavar="NAME", help="Use this head, instead of all (Hydra).")]


@reading_notes
def predict(
    model: Model,
    notes: Notes,
    out: Annotated[
        Path, Option(metavar="FILE", help="A .csv or .jsonl file, or - for CSV on stdout.")
    ],
    split: Split = None,
    top: Annotated[
        int | None, Option(metavar="K", help="Categories for each note. [default: 10]")
    ] = None,
    every: Annotated[bool, Option("--all", help="Every category for each note.")] = False,
    clinic: Clinic = None,
    head: Head = None,
    backbone: Backbone = None,
    **reading: Any,
) -> None:
    """Rank the likely diagnoses of each note. It needs no labels."""
    if every and top is not None:
        raise BadParameter("give --top or --all, not both.")
    from sponge_core.inference.predictor import Prediction, Predictor, write_predictions
    from sponge_core.inference.workflows import predictions

    counts = Counter[str]()

    def counted(rows: Iterable[Prediction]) -> Iterator[Prediction]:
        for row in rows:
            counts.update(rows=1, notes=row.rank in (None, 1))
            yield row

    predictor, most = (
        Predictor(model, head, clinic, backbone),
        None if every else 10 if top is None else top,
    )
    with showing_progress() as progress:
        write_predictions(
            counted(predictions(predictor, notes, out, split, most, progress, reading)), out
        )
    if str(out) != "-":
        print(f"Wrote {counts['rows']} rows for {counts['notes']} notes to {out}")


@reading_notes
def explain(
    model: Model,
    notes: Notes,
    out: Annotated[Path, Option(metavar="FILE", help="An .html file. It will hold the notes.")],
    examples: Annotated[
        Path | None,
        Option(metavar="NOTES", help="The clinic's labelled notes, for prototypical patients."),
    ] = None,
    split: Split = None,
    top: Annotated[int, Option(metavar="K", help="Diagnoses for each note.")] = 5,
    clinic: Clinic = None,
    head: Head = None,
    backbone: Backbone = None,
    **reading: Any,
) -> None:
    """Show each note's likely diagnoses, and the words behind them."""
    with showing_progress() as progress:
        found = api.explain(
            model,
            notes,
            out,
            examples=examples,
            split=split,
            top=top,
            clinic=clinic,
            head=head,
            backbone=backbone,
            progress=progress,
            **reading,
        )
    print(f"Explained {len(found)} notes in {out}. It is as private as they are.")


@reading_notes
def evaluate(
    model: Model,
    notes: Notes,
    split: Split = None,
    clinic: Clinic = None,
    head: Head = None,
    threshold: Annotated[
        float | None, Option(metavar="P", help="For F1, instead of the one chosen on dev.")
    ] = None,
    backbone: Backbone = None,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Score a model on labelled notes."""
    with showing_progress() as progress:
        metrics = api.evaluate(
            model,
            notes,
            split=split,
            clinic=clinic,
            head=head,
            threshold=threshold,
            backbone=backbone,
            progress=progress,
            **reading,
        )
    fields = asdict(metrics)
    if as_json:
        print_json(fields)
    else:
        print_table([(k, v if isinstance(v, int) else fraction(v)) for k, v in fields.items()])
