"""The commands that use an exported model: `sponge predict`, `explain` and `evaluate`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from deploy import api
from deploy.cli.options import Backbone, Json, Notes, RowsOut, with_note_options
from deploy.cli.printing import print_json, print_metrics, showing_progress

_SPLIT = "Use only the notes of this split: train, dev or test. By default, all notes."
_CLINIC = "Use the heads that did best on this clinic's dev notes, with that clinic's calibration."
_HEAD = "Use only this clinic's head, or genesis. By default all heads compete (Hydra)."
_TOP = "How many categories to give for each note. By default 10."
_PAGE = "The .html file to write. It will hold the notes' text."
_EXAMPLES = "The clinic's labelled notes, from which each diagnosis's typical patients are shown."
_THRESHOLD = "The probability from which F1 counts a diagnosis, instead of the one chosen on dev."

Model = Annotated[Path, Argument(metavar="MODEL", help="A folder that `sponge export` wrote.")]
Split = Annotated[str | None, Option(metavar="S", help=_SPLIT)]
Clinic = Annotated[str | None, Option(metavar="NAME", help=_CLINIC)]
Head = Annotated[str | None, Option(metavar="NAME", help=_HEAD)]


@with_note_options
def predict(
    model: Model,
    notes: Notes,
    out: RowsOut,
    split: Split = None,
    top: Annotated[int | None, Option(metavar="K", help=_TOP)] = None,
    all_ranks: Annotated[bool, Option("--all", help="Give every category for each note.")] = False,
    clinic: Clinic = None,
    head: Head = None,
    backbone: Backbone = None,
    **reading: Any,
) -> None:
    """Rank the likely diagnoses of each note. The notes need no labels.

    The columns are id, code, title, probability, rank and reason. An empty note gets one row, with
    its id and the reason.
    """
    if all_ranks and top is not None:
        raise BadParameter("give --top or --all, not both.")
    if not all_ranks and top is None:
        top = 10
    # `sponge.predict` returns all rows at once, which may not fit in memory, so stream them here.
    from sponge_core.inference import predictor

    counts = Counter[str]()

    def count(rows: Iterable[predictor.Prediction]) -> Iterator[predictor.Prediction]:
        for row in rows:
            counts.update(rows=1, notes=row.rank in (None, 1))
            yield row

    loaded = predictor.Predictor(model, head, clinic, backbone)
    with showing_progress() as progress:
        rows = predictor.predictions(loaded, notes, out, split, top, progress, reading)
        predictor.write_predictions(count(rows), out)
    if str(out) != "-":
        print(f"Wrote {counts['rows']} rows for {counts['notes']} notes to {out}")


@with_note_options
def explain(
    model: Model,
    notes: Notes,
    out: Annotated[Path, Option(metavar="FILE", help=_PAGE)],
    examples: Annotated[Path | None, Option(metavar="NOTES", help=_EXAMPLES)] = None,
    split: Split = None,
    top: Annotated[int, Option(metavar="K", help="How many diagnoses to show for each note.")] = 5,
    clinic: Clinic = None,
    head: Head = None,
    backbone: Backbone = None,
    **reading: Any,
) -> None:
    """Write a page of each note's likely diagnoses and the words behind them."""
    with showing_progress() as progress:
        explanations = api.explain(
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
    print(f"Explained {len(explanations)} notes in {out}. Keep it as private as the notes.")


@with_note_options
def evaluate(
    model: Model,
    notes: Notes,
    split: Split = None,
    clinic: Clinic = None,
    head: Head = None,
    threshold: Annotated[float | None, Option(metavar="P", help=_THRESHOLD)] = None,
    backbone: Backbone = None,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Score a model on labelled notes: average precision, AUROC, F1 and calibration."""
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
    (print_json if as_json else print_metrics)(asdict(metrics))
