"""A saved model, used on a file of notes."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sponge_core.data.notes import Note, in_split, read_notes
from sponge_core.errors import InputError, suggestion
from sponge_core.model.folder import ModelFiles
from sponge_core.progress import Progress, silent
from sponge_core.scoring.metrics import Metrics, measure
from sponge_core.scoring.predictions import Prediction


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
        self.backbone = backbone

    def predict(
        self, notes: Sequence[Note], top: int | None, progress: Progress = silent
    ) -> Iterator[Prediction]:
        """Each note's `top` categories, or all. An empty note gets one row with no category."""
        rows = iter(self._logits([note.text for note in notes if note.text], progress))
        categories = list(self.files.labels.titles.items())
        for note in notes:
            if not note.text:
                yield Prediction(note.id, None, None, None, None)
                continue
            logits = next(rows)
            likely = probabilities(logits).tolist()
            for rank, column in enumerate(np.argsort(-logits, kind="stable")[:top], start=1):
                code, title = categories[column]
                yield Prediction(note.id, code, title, likely[column], rank)

    def evaluate(self, path: Path, notes: Sequence[Note], progress: Progress = silent) -> Metrics:
        """Metrics on `notes`, which came from `path`."""
        labels = self.files.labels
        labels.require_installed_map()
        targets = labels.targets([note.categories for note in notes])
        if not (targets.any(axis=0) & ~targets.all(axis=0)).any():
            raise InputError(
                f"{path}: none of the model's categories has both a note with it and a note "
                "without it, so there is nothing to score. Give more notes."
            )
        return measure(targets, self._logits([note.text for note in notes], progress))

    def _logits(self, texts: Sequence[str], progress: Progress) -> NDArray[np.float32]:
        from sponge_core.model.sponge import Sponge
        from sponge_core.scoring.scores import score

        model = Sponge.from_files(self.files, self.backbone)
        scores = score(model, texts, [self.head], model.encoder.note, progress, "reading notes")
        return scores[self.head].logits


def probabilities(logits: NDArray[np.float32]) -> NDArray[np.float64]:
    return np.asarray(np.exp(-np.logaddexp(0, -logits.astype(np.float64))))


def notes_to_predict(path: Path, split: str | None) -> list[Note]:
    """All notes of a file, labelled or not, or those of one split."""
    notes = read_notes(path, labelled=False)
    if split is not None and all(note.split is None for note in notes):
        try:
            # A study split this file by its codes, and the same codes give the same split.
            notes = read_notes(path)
        except InputError:
            raise InputError(
                f"{path} has no split column, and no readable codes to make the split from. "
                "Leave out --split, or add a split column."
            ) from None
    return in_split(notes, split, path)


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
