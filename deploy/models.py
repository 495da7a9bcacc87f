"""Using an exported model: `predict` and `evaluate`."""

import logging
from os import PathLike
from pathlib import Path

from sponge_core.data.notes import in_split, read_notes, warnings_about
from sponge_core.errors import InputError
from sponge_core.progress import Progress, silent
from sponge_core.scoring.metrics import Metrics
from sponge_core.scoring.predictions import Prediction, require_writable, write_predictions
from sponge_core.scoring.predictor import Predictor, notes_to_predict

_log = logging.getLogger("sponge")


def predict(
    model: str | PathLike[str],
    notes: str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    split: str | None = None,
    top: int | None = 10,
    clinic: str | None = None,
    head: str | None = None,
    backbone: str | None = None,
    progress: Progress = silent,
) -> list[Prediction]:
    """The `top` categories of each note, or all if it is None. They are written to `out` too."""
    if top is not None and top < 1:
        raise InputError(f"--top is {top}. Give 1 or more, or --all.")
    predictor = Predictor(Path(model), head, clinic, backbone)
    if out is not None:
        require_writable(Path(out), Path(notes))
    chosen = notes_to_predict(Path(notes), split)
    if empty := sum(not note.text for note in chosen):
        _log.warning("Empty notes, each given one row with no category: %d.", empty)
    predictions = list(predictor.predict(chosen, top, progress))
    if out is not None:
        write_predictions(predictions, Path(out))
    return predictions


def evaluate(
    model: str | PathLike[str],
    notes: str | PathLike[str],
    *,
    split: str | None = None,
    clinic: str | None = None,
    head: str | None = None,
    backbone: str | None = None,
    progress: Progress = silent,
) -> Metrics:
    """Score the model on labelled notes: those of `split`, or all."""
    predictor, path = Predictor(Path(model), head, clinic, backbone), Path(notes)
    every = read_notes(path)
    chosen = in_split([note for note in every if note.usable], split, path)
    for warning in warnings_about([note for note in every if split in (None, note.split)]):
        _log.warning(warning)
    if split is None:
        _log.warning("Scoring every note. If the model was trained on some, give --split test.")
    return predictor.evaluate(path, chosen, progress)
