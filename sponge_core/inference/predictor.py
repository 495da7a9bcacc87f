"""Predictions as a CSV or JSON Lines file."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sponge_core.data.notes import Note, NoteFile, notes_in_split
from sponge_core.data.read_options import ReadOptions
from sponge_core.errors import InputError, suggestion
from sponge_core.evaluation.metrics import FullMetrics, can_be_scored, full_metrics
from sponge_core.evaluation.probabilities import probabilities
from sponge_core.inference.calibration import chosen_calibration
from sponge_core.model.files import ModelFiles
from sponge_core.progress import Progress, silent
from sponge_core.tables.writing import JSON_LINES, write_table

if TYPE_CHECKING:
    from sponge_core.model.sponge import Sponge


SUFFIXES = (".csv", *JSON_LINES)


class Prediction(NamedTuple):
    """One category of one note. A note with no text has only its `id` and a `reason`."""

    id: str
    code: str | None
    title: str | None
    probability: float | None
    rank: int | None
    reason: str | None = None
    """Why a note has no category."""


def write_predictions(predictions: Iterable[Prediction], out: Path) -> None:
    write_table(out, Prediction._fields, (_rounded(one)._asdict() for one in predictions))


def _rounded(prediction: Prediction) -> Prediction:
    if prediction.probability is None:
        return prediction
    # Digits, not decimals: rare categories are told apart far below 0.000001.
    return prediction._replace(probability=float(f"{prediction.probability:.8g}"))


class Predictor:
    """Checks all that it can before it loads the backbone, which takes seconds."""

    def __init__(
        self,
        folder: Path,
        head: str | None = None,
        best_on: str | None = None,
        backbone: str | None = None,
    ) -> None:
        """Read with `head`, with the way that did best on the dev set `best_on`, or with Hydra."""
        self.files = ModelFiles.load(folder)
        self.head = chosen_head(self.files, head, best_on)
        self.calibration = chosen_calibration(self.files, best_on)
        self.backbone = backbone

    def predict(
        self, file: NoteFile, split: str | None, top: int | None, progress: Progress = silent
    ) -> Iterator[Prediction]:
        """Each note's `top` categories, or all. An empty note gets one row with the reason."""
        chosen = notes_in_split(file.notes, split, file.source.name)
        categories = list(self.files.labels.titles.items())
        for note, logits in self._logits(file, chosen, progress):
            if logits is None:
                yield Prediction(note.id, None, None, None, None, "empty note")
                continue
            likely = probabilities(logits).tolist()
            for rank, column in enumerate(np.argsort(-logits, kind="stable")[:top], start=1):
                code, title = categories[column]
                yield Prediction(note.id, code, title, likely[column], rank)

    def evaluate(
        self,
        file: NoteFile,
        split: str | None,
        threshold: float | None,
        progress: Progress = silent,
    ) -> FullMetrics:
        notes = notes_in_split(
            [note for note in file.notes if note.usable], split, file.source.name
        )
        targets = self.files.labels.targets([note.categories for note in notes])
        if not can_be_scored(targets).any():
            raise InputError(
                f"{file.source.name}: none of the model's categories has both a note with it and a "
                "note without it, so there is nothing to score. Give more notes."
            )
        rows = [logits for _, logits in self._logits(file, notes, progress) if logits is not None]
        return full_metrics(targets, np.stack(rows), threshold or self.calibration.threshold)

    def notes_to_predict(self, path: Path, reading: ReadOptions, split: str | None) -> NoteFile:
        """Their codes are read only if a split is asked for, and must be made from them."""
        file = NoteFile(path, reading, labelled=False, keep_texts=False)
        if split is None or file.split_is_given:
            return file
        try:
            # A study split this file by its codes, and the same codes give the same split.
            return NoteFile(path, reading, self.files.labels, keep_texts=False)
        except InputError as error:
            raise InputError(
                f"{file.source.name} has no split column, so --split needs its codes. {error}"
            ) from None

    @cached_property
    def model(self) -> "Sponge":
        from sponge_core.model.sponge import Sponge

        return Sponge.from_files(self.files, self.backbone)

    def _logits(
        self, file: NoteFile, chosen: Sequence[Note], progress: Progress
    ) -> Iterator[tuple[Note, NDArray[np.float64] | None]]:
        """One text at a time is in memory."""
        from sponge_core.inference.scores import score_notes

        model, head = self.model, self.head
        for note in file.read_again(chosen, "reading notes", progress):
            found = (
                score_notes(model, [note.text], [head], model.encoder.note) if note.text else None
            )
            yield note, self.calibration.scaled(found[head].logits[0]) if found else None


def chosen_head(files: ModelFiles, head: str | None, best_on: str | None) -> str | None:
    if head is not None and best_on is not None:
        raise InputError("--head and --clinic each choose the head. Give one of them.")
    if best_on is not None:
        _require_among(best_on, list(files.best_heads), "was not evaluated at a clinic")
        return files.best_heads[best_on]
    if head is not None:
        _require_among(head, list(files.heads), "has no head")
    return head


def _require_among(name: str, names: list[str], complaint: str) -> None:
    if name not in names:
        hint = suggestion(name, names) or f" Choose from: {', '.join(names) or 'none'}."
        raise InputError(f"This model {complaint} '{name}'.{hint}")
