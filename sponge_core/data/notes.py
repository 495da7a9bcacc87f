"""A file of notes, read the same way by every command."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from sponge_core.codes import ccsr
from sponge_core.data.columns import SPLITS, Split, has_text_column, read_fields
from sponge_core.data.splitting import split_patients
from sponge_core.data.tables import read_records
from sponge_core.errors import InputError


@dataclass(frozen=True, repr=False)
class Note:
    """It has no `repr`, so that no traceback or log can show what it holds."""

    id: str
    patient_id: str
    text: str
    codes: tuple[str, ...]
    split: Split | None
    line: int

    @cached_property
    def categories(self) -> frozenset[str]:
        return frozenset(found.category for code in self.codes if (found := ccsr.resolve(code)))

    @property
    def given_patient_id(self) -> str | None:
        """None if the file has none, and `patient_id` only stands in for one."""
        return None if self.patient_id.startswith("\0") else self.patient_id

    @property
    def usable(self) -> bool:
        """Whether a model can be trained or scored on it."""
        return bool(self.text and self.categories)


def read_notes(path: Path, labelled: bool = True) -> list[Note]:
    """The notes of a CSV or JSON Lines file, in its order. Rows with one id are one note.

    Labelled notes all have a split: the file's own, or else one made by patient.
    """
    notes: dict[str, Note] = {}
    with_id = set()
    for line, record in read_records(path, has_text_column, "a 'text' column for the notes"):
        place = f"{path}, line {line}"
        fields = read_fields(record, place, with_codes=labelled)
        if labelled and fields.codes is None:
            raise InputError(f"{place}: there is no 'codes'. Put the diagnoses under that name.")
        with_id.add(fields.id is not None)
        if fields.id == "" or len(with_id) > 1:
            raise InputError(f"{place}: an id is missing. Give every note an id, or none.")
        name = fields.id or str(len(notes) + 1)
        # With no id at all the text stands for the patient, so that row order decides no split.
        patient = fields.patient_id or f"\0{fields.id or fields.text}"
        note = Note(name, patient, fields.text, fields.codes or (), fields.split, line)
        notes[name] = _joined(notes[name], note, place) if name in notes else note
    if not notes:
        raise InputError(f"{path}: the file has no notes. Add a row for each.")
    found = list(notes.values())
    return _with_splits(found, path) if labelled else found


def in_split(notes: list[Note], split: str | None, path: Path) -> list[Note]:
    """The notes of one split, or all of them. There must be some."""
    if split is not None and split not in SPLITS:
        raise InputError(f"There is no split '{split}'. Choose train, dev or test.")
    chosen = [note for note in notes if split in (None, note.split)]
    if not chosen:
        where = f"the {split} split is empty: it has" if split else "the file has"
        raise InputError(
            f"{path}: {where} no note with text and a known code. Add some, or see what was "
            f"left out with `sponge data check {path}`."
        )
    return chosen


def warnings_about(notes: list[Note]) -> list[str]:
    """What was left out or guessed, as counts alone."""
    ways = Counter(
        found.way if (found := ccsr.resolve(code)) else None for n in notes for code in n.codes
    )
    counts = {
        "Empty notes, left out": sum(not note.text for note in notes),
        "Notes with no usable code, left out": sum(bool(n.text) and not n.usable for n in notes),
        "Codes with no category, ignored": ways[None],
        "Short codes read as their unspecified completion": ways["unspecified"],
        "Unknown codes read as their nearest ancestor": ways["ancestor"],
    }
    return [f"{what}: {count}." for what, count in counts.items() if count]


def _joined(first: Note, again: Note, place: str) -> Note:
    for column in ("text", "patient_id", "split"):
        if getattr(first, column) != getattr(again, column):
            raise InputError(
                f"{place}: the same id as line {first.line}, but another {column}. "
                "Give each note its own id."
            )
    return replace(first, codes=tuple(dict.fromkeys(first.codes + again.codes)))


def _with_splits(notes: list[Note], path: Path) -> list[Note]:
    if all(note.split is None for note in notes):
        patients: dict[str, list[frozenset[str]]] = {}
        for note in notes:
            if note.usable:
                patients.setdefault(note.patient_id, []).append(note.categories)
        splits = split_patients(patients)
        return [replace(note, split=splits.get(note.patient_id)) for note in notes]
    first_seen: dict[str, Note] = {}
    for note in notes:
        if note.split is None:
            raise InputError(
                f"{path}, line {note.line}: the split is blank. Give every note a split, or none."
            )
        first = first_seen.setdefault(note.patient_id, note)
        if first.split != note.split:
            raise InputError(
                f"{path}, lines {first.line} and {note.line}: one patient is in both {first.split} "
                f"and {note.split}. Keep each patient in one split, or remove the split column."
            )
    return notes
