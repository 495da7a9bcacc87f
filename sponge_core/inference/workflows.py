"""Using an exported model: `predict` and `evaluate`."""

import logging
from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from sponge_core.data.notes import NoteFile, notes_in_split
from sponge_core.data.read_options import ReadOptions
from sponge_core.errors import InputError
from sponge_core.evaluation.metrics import FullMetrics
from sponge_core.inference.predictor import SUFFIXES, Prediction, Predictor, write_predictions
from sponge_core.progress import Progress, silent
from sponge_core.tables.writing import require_writable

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
    **reading: Any,
) -> list[Prediction]:
    """The `top` categories of each note, or all if it is None. They are written to `out` too."""
    predictor = Predictor(Path(model), head, clinic, backbone)
    target = None if out is None else Path(out)
    rows = list(predictions(predictor, Path(notes), target, split, top, progress, reading))
    if target:
        write_predictions(rows, target)
    return rows


def predictions(
    predictor: Predictor,
    notes: Path,
    out: Path | None,
    split: str | None,
    top: int | None,
    progress: Progress,
    reading: Mapping[str, Any],
) -> Iterator[Prediction]:
    """The notes and `out` are checked at once, and the rows are made as they are asked for."""
    if top is not None and top < 1:
        raise InputError(f"--top is {top}. Give 1 or more, or --all.")
    if out is not None:
        require_writable(out, SUFFIXES, [notes])
    file = predictor.notes_to_predict(notes, ReadOptions.of(**reading), split)
    for guess in file.format_warnings():
        _log.warning(guess)
    if empty := sum(
        not note.length for note in notes_in_split(file.notes, split, file.source.name)
    ):
        _log.warning("Empty notes, each given one row with no category: %d.", empty)
    return predictor.predict(file, split, top, progress)


def evaluate(
    model: str | PathLike[str],
    notes: str | PathLike[str],
    *,
    split: str | None = None,
    clinic: str | None = None,
    head: str | None = None,
    threshold: float | None = None,
    backbone: str | None = None,
    progress: Progress = silent,
    **reading: Any,
) -> FullMetrics:
    """Score the model on labelled notes: those of `split`, or all."""
    if threshold is not None and not 0 < threshold < 1:
        raise InputError(f"--threshold is {threshold}. Give a probability between 0 and 1.")
    predictor = Predictor(Path(model), head, clinic, backbone)
    file = NoteFile(
        Path(notes), ReadOptions.of(**reading), predictor.files.labels, keep_texts=False
    )
    for warning in file.warnings(
        [note for note in file.notes if note.split in (None, split or note.split)]
    ):
        _log.warning(warning)
    if split is None:
        _log.warning("Scoring every note. If the model was trained on some, give --split test.")
    return predictor.evaluate(file, split, threshold, progress)
