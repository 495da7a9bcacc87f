"""Using an exported model: `predict` and `evaluate`."""

import logging
from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from sponge_core.data.notes import Note, NoteFile, notes_in_split
from sponge_core.data.read_options import ReadOptions
from sponge_core.errors import InputError
from sponge_core.evaluation.metrics import FullMetrics, can_be_scored, full_metrics
from sponge_core.evaluation.probabilities import probabilities
from sponge_core.inference.predictor import Prediction, Predictor, write_predictions
from sponge_core.progress import Progress, silent
from sponge_core.tables.writing import JSON_LINES, require_writable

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
    """Return the `top` categories of each note, or all for None, and write them to any `out`."""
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
    """Check the notes and `out` at once, and return rows that are computed as they are taken."""
    if top is not None and top < 1:
        raise InputError(f"--top is {top}. Give 1 or more, or --all.")
    if out is not None:
        require_writable(out, (".csv", *JSON_LINES), [notes])
    file = predictor.open_notes(notes, ReadOptions.of(**reading), split)
    for warning in file.format_warnings():
        _log.warning(warning)
    chosen = notes_in_split(file.notes, split, file.source.name)
    if empty := sum(not note.length for note in chosen):
        _log.warning("Empty notes, each given one row with no category: %d.", empty)
    return _rows(predictor, file, chosen, top, progress)


def _rows(
    predictor: Predictor, file: NoteFile, notes: list[Note], top: int | None, progress: Progress
) -> Iterator[Prediction]:
    categories = list(predictor.files.labels.titles.items())
    for note, logits in predictor.logits(file, notes, progress):
        if logits is None:
            yield Prediction(note.id, None, None, None, None, "empty note")
            continue
        chances = probabilities(logits).tolist()
        for rank, column in enumerate(np.argsort(-logits, kind="stable")[:top], start=1):
            code, title = categories[column]
            yield Prediction(note.id, code, title, chances[column], rank)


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
    labels = predictor.files.labels
    file = NoteFile(Path(notes), ReadOptions.of(**reading), labels, keep_texts=False)
    relevant = [note for note in file.notes if not split or note.split in (None, split)]
    for warning in file.warnings(relevant):
        _log.warning(warning)
    if split is None:
        _log.warning("Scoring every note. If the model was trained on some, give --split test.")
    chosen = notes_in_split([note for note in file.notes if note.usable], split, file.source.name)
    targets = labels.targets([note.categories for note in chosen])
    if not can_be_scored(targets).any():
        raise InputError(
            f"{file.source.name}: none of the model's categories has both a note with it and a "
            "note without it, so there is nothing to score. Give more notes."
        )
    rows = [logits for _, logits in predictor.logits(file, chosen, progress) if logits is not None]
    return full_metrics(targets, np.stack(rows), threshold or predictor.calibration.threshold)
