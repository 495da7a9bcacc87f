"""Using an exported model: `predict` and `evaluate`."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sponge_core.codes.labels import LabelSpace
from sponge_core.data.notes import Note, NoteFile
from sponge_core.data.read_options import ReadOptions
from sponge_core.errors import InputError, suggestion
from sponge_core.evaluation.metrics import FullMetrics, can_be_scored, full_metrics
from sponge_core.evaluation.probabilities import probabilities
from sponge_core.files import StrPath
from sponge_core.model.files import Calibration, ModelFiles
from sponge_core.progress import Progress, silent
from sponge_core.reading_rules import CURRENT_RULES, FIRST_RULES
from sponge_core.tables.replacing import require_table_output
from sponge_core.tables.writing import write_table

if TYPE_CHECKING:
    from sponge_core.model.sponge import Sponge

_log = logging.getLogger("sponge")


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
    # Significant digits, since the probabilities of rare categories lie far below 0.000001.
    return prediction._replace(probability=float(f"{prediction.probability:.8g}"))


class Predictor:
    """An exported model with its choice of head: `head`, the best at `clinic`, or else Hydra.

    The backbone takes seconds to load, so it loads at first use, after all input is checked.
    """

    def __init__(
        self, folder: Path, head: str | None, clinic: str | None, backbone: str | None
    ) -> None:
        self.files = ModelFiles.load(folder)
        self.head = choose_head(self.files, head, clinic)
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

    def open_notes(
        self, path: Path, options: ReadOptions, split: str | None, labelled: bool = False
    ) -> NoteFile:
        """Open notes by today's reading rules, unless only the model's own give its `split`."""
        labels = self.files.labels
        if split is not None and labels.rules == FIRST_RULES:
            file = NoteFile(path, options, labelled=False, keep_texts=False)
            if not file.split_is_given:
                return _split_by_first_rules(path, options, labels, file.source.name)
        return NoteFile(path, options, labels.with_rules(CURRENT_RULES), labelled, keep_texts=False)

    def logits(
        self, file: NoteFile, notes: Sequence[Note], progress: Progress
    ) -> Iterator[tuple[Note, NDArray[np.float64] | None]]:
        """Yield each note with its calibrated logits (None if it is empty), one text at a time."""
        from sponge_core.inference.scores import NoteScorer

        model = self.model
        for note in file.with_texts_of(notes, "reading notes", progress):
            if note.text:
                scores = NoteScorer(model, model.encoder.note(note.text)).score(self.head)
                yield note, self.calibration.scaled(scores.logits.cpu().numpy())
            else:
                yield note, None


def _split_by_first_rules(
    path: Path, options: ReadOptions, labels: LabelSpace, name: str
) -> NoteFile:
    """Open notes as a study of the first reading rules did, which split a file by its codes."""
    try:
        file = NoteFile(path, options, labels, keep_texts=False)
    except InputError as error:
        raise InputError(
            f"{name} has no split column, so --split needs its codes. {error}"
        ) from None
    _log.warning(
        "%s is read and split by the earlier rules that this model's study used. They give the "
        "study's split only if no note has been added or removed since.",
        name,
    )
    return file


def choose_head(files: ModelFiles, head: str | None, clinic: str | None) -> str | None:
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


def predict(
    model: StrPath,
    notes: StrPath,
    out: StrPath | None = None,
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
    options = ReadOptions.of(**reading)
    if out is not None:
        require_table_output(out, Prediction._fields, [notes, *options.diagnoses])
    file = predictor.open_notes(notes, options, split)
    for warning in file.format_warnings():
        _log.warning(warning)
    chosen = file.notes_in(split, usable=False)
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
    model: StrPath,
    notes: StrPath,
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
    file = predictor.open_notes(Path(notes), ReadOptions.of(**reading), split, labelled=True)
    relevant = [note for note in file.notes if not split or note.split in (None, split)]
    for warning in file.warnings(relevant):
        _log.warning(warning)
    if split is None:
        _log.warning("Scoring every note. If the model was trained on some, give --split test.")
    chosen = file.notes_in(split)
    targets = labels.targets([note.categories for note in chosen])
    if not can_be_scored(targets).any():
        raise InputError(
            f"{file.source.name}: none of the model's categories has both a note with it and a "
            "note without it, so there is nothing to score. Give more notes."
        )
    rows = [logits for _, logits in predictor.logits(file, chosen, progress) if logits is not None]
    return full_metrics(targets, np.stack(rows), threshold or predictor.calibration.threshold)
