"""A file of notes, read the same way by every command."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sponge_core.codes.ccsr import ccsr_map
from sponge_core.codes.custom_map import read_own_table
from sponge_core.codes.labels import LabelSpace
from sponge_core.codes.parsing import FREE_TEXT, Code
from sponge_core.codes.resolver import Resolver, ccsr_scheme
from sponge_core.data.entries import Entry, few_enough
from sponge_core.data.free_text import corrections_of, label_phrases
from sponge_core.data.labelling import MODEL_LABELLED, UNSURE, CodeLabel, Labeller
from sponge_core.data.read_options import ReadOptions
from sponge_core.data.source import NoteSource
from sponge_core.data.splits import split_patients
from sponge_core.errors import InputError
from sponge_core.progress import Progress, track
from sponge_core.split_names import SPLITS, Split


@dataclass(repr=False, slots=True)
class Note:
    """It has no `repr`, so that no traceback or log can show what it holds."""

    id: str
    patient_id: str
    text: str
    """Empty too if the file was read without its texts."""
    length: int
    digest: bytes
    """Of the text, whatever its spaces and line breaks."""
    codes: tuple[Code, ...]
    split: Split | None
    line: int
    language: str | None = None
    group: str | None = None
    labelled: Sequence[CodeLabel] = ()
    """For each of its codes."""

    @property
    def categories(self) -> frozenset[str]:
        return frozenset(category for one in self.labelled for category in one.categories)

    @property
    def given_patient_id(self) -> str | None:
        """None if the file has none, and `patient_id` only stands in for one."""
        return None if self.patient_id.startswith("\0") else self.patient_id

    @property
    def is_model_labelled(self) -> bool:
        return any(one.way == MODEL_LABELLED for one in self.labelled)

    @property
    def usable(self) -> bool:
        """Whether a model can be trained or scored on it."""
        return bool(self.length) and any(one.known for one in self.labelled)


class NoteFile:
    """Its notes, in the file's order. Rows with one id are one note.

    Labelled notes all have a split, if they are usable: the file's own, or one made by patient.
    Without `keep_texts` memory does not follow the texts' size, and `with_texts` reads them again.
    """

    def __init__(
        self,
        path: Path,
        reading: ReadOptions | None = None,
        labels: LabelSpace | None = None,
        labelled: bool = True,
        keep_texts: bool = True,
    ) -> None:
        """With no `labels`, the categories are those of CCSR."""
        self.reading = reading = reading or ReadOptions()
        resolver = resolver_for(reading, labels) if labelled else None
        self.source = NoteSource(path, reading, resolver)
        self.rows = 0
        self._firsts: list[int] = []
        """Which of the rows each note starts at."""
        self.notes = self._gathered(labelled, keep_texts)
        self.split_is_given = any(note.split for note in self.notes)
        if resolver:
            codes = Counter(code for note in self.notes for code in note.codes)
            words = {code.text: n for code, n in codes.items() if code.version == FREE_TEXT}
            phrases = label_phrases(words, path, reading, resolver) if reading.term_model else {}
            labeller = Labeller(resolver, codes, phrases)
            for note in self.notes:
                note.labelled = labeller.label(note.codes, self.source.where(note.line))
            self._require_sound_split() if self.split_is_given else self._make_split()

    def with_texts(self) -> Iterator[Note]:
        notes = dict(zip(self._firsts, self.notes, strict=True))
        for place, entry in enumerate(self.source.entries()):
            if note := notes.pop(place, None):
                if _digest(entry.text or "") != note.digest:
                    break
                yield replace(note, text=entry.text or "")
        else:
            if not notes:
                return
        raise InputError(
            f"{self.source.name}: it changed while it was read. Run the command again."
        )

    def read_again(self, chosen: Sequence[Note], task: str, progress: Progress) -> Iterator[Note]:
        """Some of its notes with their texts, one at a time."""
        ids = {note.id for note in chosen}
        texts = (note for note in self.with_texts() if note.id in ids)
        return (note for _, note in zip(track(chosen, task, progress), texts, strict=True))

    def warnings(self, notes: Sequence[Note] | None = None) -> list[str]:
        """What was guessed or left out, of all notes or of some. They give counts alone."""
        notes, origin = self.notes if notes is None else notes, self.source
        ways = Counter(one.way for note in notes for one in note.labelled)
        unnamed = sum(note.given_patient_id is None for note in notes)
        corrections = corrections_of(origin.path, self.reading) or "a file of `corrections`"
        counts = {
            "Empty notes, left out": sum(not note.length for note in notes),
            "Notes with no usable code, left out": sum(
                bool(n.length) and not n.usable for n in notes
            ),
            "Codes with no category, ignored": ways["unmapped"],
            "Codes marked as ruled out, ignored": ways["ruled out"],
            "Diagnoses in words that are model-labelled": ways[MODEL_LABELLED],
            f"Diagnoses in words that are unsure, ignored until {corrections} has their code": ways[
                UNSURE
            ],
            "Short codes read as their unspecified completion": ways["unspecified"],
            "Unknown codes read as their nearest ancestor": ways["ancestor"],
            "Notes with no patient_id, each taken as a patient": unnamed * (unnamed < len(notes)),
            "Ids that have codes and no note": origin.diagnoses.unused if origin.diagnoses else 0,
        }
        return [
            f"{what}: {count}." for what, count in counts.items() if count
        ] + self.format_warnings()

    def format_warnings(self) -> list[str]:
        facts = [self.source.facts, *(one.facts for one in self.source.readers)]
        said = [
            f"The text is not UTF-8, and was read as {one.encoding}. If that is wrong, set "
            "`encoding` (--encoding)."
            for one in facts
            if one.guessed
        ]
        return list(dict.fromkeys([*said, *(warning for one in facts for warning in one.warnings)]))

    def _gathered(self, labelled: bool, keep_texts: bool) -> list[Note]:
        notes: dict[str, Note] = {}
        with_id, last = set(), None
        for entry in self.source.entries():
            self.rows += 1
            with_id.add(entry.id is not None)
            self._require_whole(entry, labelled, len(with_id) > 1)
            text, name = entry.text or "", entry.id or str(len(notes) + 1)
            digest = _digest(text)
            # With no id at all the text stands for the patient, so that row order decides no split.
            patient = entry.patient_id or f"\0{entry.id or digest.hex()}"
            about = (entry.codes or (), entry.split, entry.number, entry.language, entry.group)
            note = Note(name, patient, text if keep_texts else "", len(text), digest, *about)
            if entry.id is None and last and _goes_on(last, note):
                name = last.id
            if name in notes:
                self._join(notes[name], note)
            else:
                notes[name] = note
                self._firsts.append(self.rows - 1)
            last = notes[name] if len(note.codes) == 1 else None
        if not notes:
            raise InputError(f"{self.source.name}: the file has no notes. Add a row for each.")
        return list(notes.values())

    def _require_whole(self, entry: Entry, labelled: bool, ids_are_mixed: bool) -> None:
        if entry.text is None:
            fault = "there is no 'text'. Name it with `columns` (--column text=NAME)"
        elif labelled and entry.codes is None:
            fault = (
                "there is no 'codes'. Name their column with `columns` (--column codes=NAME), or "
                "their table with `diagnoses` (--diagnoses)"
            )
        elif entry.id == "" or ids_are_mixed:
            fault = "an id is missing. Give every note an id, or none"
        else:
            return
        raise InputError(f"{self.source.where(entry.number)}: {fault}.")

    def _join(self, first: Note, again: Note) -> None:
        """A later row may leave blank what the first has given, as merged cells do."""
        where = self.source.where(again.line)
        differing = {
            "text": again.length and again.digest != first.digest,
            "patient_id": again.given_patient_id and again.patient_id != first.patient_id,
            "split": again.split and again.split != first.split,
        }
        if column := next((column for column, differs in differing.items() if differs), None):
            raise InputError(
                f"{where}: the same id as {self.source.facts.unit} {first.line}, but another "
                f"{column}. Give each note its own id, or name that column with `columns` "
                "(--column id=NAME)."
            )
        first.codes = few_enough(first.codes + again.codes, where)

    def _make_split(self) -> None:
        usable = [note for note in self.notes if note.usable]
        splits = split_notes(usable, self.reading.split_seed)
        for note in self.notes:
            note.split = splits.get(note.patient_id)

    def _require_sound_split(self) -> None:
        first_seen: dict[str, Note] = {}
        for note in self.notes:
            if note.split is None and note.usable:
                raise InputError(
                    f"{self.source.where(note.line)}: the split is blank. Give every note a split, "
                    "or none."
                )
            first = first_seen.setdefault(note.patient_id, note) if note.split else note
            if first.split != note.split:
                raise InputError(
                    f"{self.source.where(note.line)}: the patient of {self.source.facts.unit} "
                    f"{first.line} is in both {first.split} and {note.split}. Keep each patient in "
                    "one split, or remove the split column."
                )


def resolver_for(reading: ReadOptions, labels: LabelSpace | None) -> Resolver:
    scheme = (
        labels.scheme(reading.ccsr_file) if labels else ccsr_scheme(ccsr_map(reading.ccsr_file))
    )
    own = read_own_table(reading.own_codes, scheme) if reading.own_codes else None
    return Resolver(scheme, own)


def read_notes(path: Path) -> list[Note]:
    """Labelled with CCSR, and with no settings."""
    return NoteFile(path).notes


def split_notes(notes: Sequence[Note], seed: int) -> dict[str, Split]:
    """A split for each of their patients."""
    patients: dict[str, list[frozenset[str]]] = {}
    for note in notes:
        # A note with none of a study's own labels must be dealt too.
        patients.setdefault(note.patient_id, []).append(note.categories or frozenset([""]))
    return split_patients(patients, seed)


def notes_in_split(notes: list[Note], split: str | None, path: object) -> list[Note]:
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


def _digest(text: str) -> bytes:
    return hashlib.sha256(b" ".join(text.encode().split())).digest()[:16]


def _goes_on(last: Note, note: Note) -> bool:
    """Whether, with no id, a row only adds one more code to the note above it."""
    same = (last.digest, last.patient_id, last.split) == (note.digest, note.patient_id, note.split)
    return same and len(note.codes) == 1 and note.codes[0] not in last.codes
