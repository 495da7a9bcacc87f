"""An exported model that is ready to predict, and the rows of its predictions."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sponge_core.data.notes import Note, NoteFile
from sponge_core.data.read_options import ReadOptions
from sponge_core.errors import InputError, suggestion
from sponge_core.model.files import Calibration, ModelFiles
from sponge_core.progress import Progress
from sponge_core.tables.writing import write_table

if TYPE_CHECKING:
    from sponge_core.model.sponge import Sponge


class Prediction(NamedTuple):
    """One category of one note. A note with no text has only its `id` and a `reason`."""

    id: str
    code: str | None
    title: str | None
    probability: float | None
    rank: int | None
    reason: str | None = None


def write_predictions(predictions: Iterable[Prediction], out: Path) -> None:
    """Write predictions as a CSV or JSON Lines file, one at a time."""
    write_table(out, Prediction._fields, (_round(row)._asdict() for row in predictions))


def _round(prediction: Prediction) -> Prediction:
    if prediction.probability is None:
        return prediction
    # Digits, not decimals: rare categories are told apart far below 0.000001.
    return prediction._replace(probability=float(f"{prediction.probability:.8g}"))


class Predictor:
    """An exported model with its choice of head: `head`, the best at `clinic`, or else Hydra.

    The backbone takes seconds to load, so it loads at first use, after all input is checked.
    """

    def __init__(
        self, folder: Path, head: str | None, clinic: str | None, backbone: str | None
    ) -> None:
        self.files = ModelFiles.load(folder)
        self.head = chosen_head(self.files, head, clinic)
        self.backbone = backbone
        # With no clinic, each head's own scaling stands, with the mean of the clinics' thresholds.
        thresholds = [calibration.threshold for calibration in self.files.calibrations.values()]
        usual = Calibration(threshold=round(fmean(thresholds), 2)) if thresholds else Calibration()
        self.calibration = self.files.calibrations.get(clinic or "", usual)

    @cached_property
    def model(self) -> "Sponge":
        """The model with its backbone, loaded at first use."""
        from sponge_core.model.sponge import Sponge

        return Sponge.from_files(self.files, self.backbone)

    def open_notes(self, path: Path, options: ReadOptions, split: str | None) -> NoteFile:
        """Open the notes to predict. Their codes are read only if `split` must be made of them."""
        file = NoteFile(path, options, labelled=False, keep_texts=False)
        if split is None or file.split_is_given:
            return file
        try:
            # A study split this file by its codes, and the same codes give the same split.
            return NoteFile(path, options, self.files.labels, keep_texts=False)
        except InputError as error:
            raise InputError(
                f"{file.source.name} has no split column, so --split needs its codes. {error}"
            ) from None

    def logits(
        self, file: NoteFile, notes: Sequence[Note], progress: Progress
    ) -> Iterator[tuple[Note, NDArray[np.float64] | None]]:
        """Yield each note with its calibrated logits (None if it is empty), one text at a time."""
        from sponge_core.model.scorer import NoteScorer

        model = self.model
        for note in file.read_again(notes, "reading notes", progress):
            if note.text:
                scores = NoteScorer(model, model.encoder.note(note.text)).score(self.head)
                yield note, self.calibration.scaled(scores.logits.cpu().numpy())
            else:
                yield note, None


def chosen_head(files: ModelFiles, head: str | None, clinic: str | None) -> str | None:
    """Return `head`, or the head that did best on the dev notes of `clinic`. None is Hydra."""
    if head is not None and clinic is not None:
        raise InputError("--head and --clinic each choose the head. Give one of them.")
    if clinic is not None:
        _require_among(clinic, list(files.best_heads), "was not evaluated at a clinic")
        return files.best_heads[clinic]
    if head is not None:
        _require_among(head, list(files.heads), "has no head")
    return head


def _require_among(name: str, names: list[str], complaint: str) -> None:
    if name not in names:
        hint = suggestion(name, names) or f" Choose from: {', '.join(names) or 'none'}."
        raise InputError(f"This model {complaint} '{name}'.{hint}")
