"""Reading a file into labelled, split notes, in the same way for every command."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sponge_core.codes.ccsr import ccsr_map
from sponge_core.codes.labeller import Labeller
from sponge_core.codes.labels import LabelSpace
from sponge_core.codes.own_codes import read_own_codes
from sponge_core.codes.parsing import FREE_TEXT, Code
from sponge_core.codes.resolver import MODEL_LABELLED, UNSURE, CodeLabel, Resolver, ccsr_scheme
from sponge_core.data.entries import Entry, distinct_codes
from sponge_core.data.free_text import label_phrases
from sponge_core.data.read_options import ReadOptions
from sponge_core.data.source import NoteSource
from sponge_core.data.splits import seed_that_fills_splits, split_of, stratified_splits
from sponge_core.errors import InputError
from sponge_core.progress import Progress, track
from sponge_core.reading_rules import CURRENT_RULES, FIRST_RULES
from sponge_core.split_names import SPLITS, Split


@dataclass(repr=False, slots=True)
class Note:
    """One clinical note. It has no `repr`, so that no traceback or log can show what it holds."""

    id: str
    patient_id: str
    text: str
    """Empty if the file was read without its texts. `length` is the true length even then."""
    length: int
    digest: bytes
    """A hash of the text that ignores its spacing and line breaks."""
    codes: tuple[Code, ...]
    split: Split | None
    line: int
    language: str | None = None
    group: str | None = None
    labelled: Sequence[CodeLabel] = ()
    """The label of each of `codes`."""

    @property
    def categories(self) -> frozenset[str]:
        """The categories of all the note's codes."""
        return frozenset(category for label in self.labelled for category in label.categories)

    @property
    def given_patient_id(self) -> str | None:
        """The patient id in the file, or None if `patient_id` only stands in for a missing one."""
        return None if self.patient_id.startswith("\0") else self.patient_id

    @property
    def is_model_labelled(self) -> bool:
        """Whether a term model gave the note any of its categories."""
        return any(label.way == MODEL_LABELLED for label in self.labelled)

    @property
    def usable(self) -> bool:
        """Whether the note has text and a known code, so that it can be trained or scored on."""
        return bool(self.length) and any(label.known for label in self.labelled)


class NoteFile:
    """The notes of a file, in its order. Rows with the same id are one note.

    If `labelled`, notes get the categories of `labels` (CCSR by default), and every usable note has
    a split: the file's own, or one made by patient. Without `keep_texts`, memory does not follow
    the size of the texts, and `with_texts` reads them again.
    """

    def __init__(
        self,
        path: Path,
        reading: ReadOptions | None = None,
        labels: LabelSpace | None = None,
        labelled: bool = True,
        keep_texts: bool = True,
    ) -> None:
        self.reading = reading or ReadOptions()
        self.rules = labels.rules if labels else CURRENT_RULES
        resolver = resolver_for(self.reading, labels) if labelled else None
        self.source = NoteSource(path, self.reading, resolver)
        self.rows = 0
        self._by_first_row: dict[int, Note] = {}
        self.notes = self._gather_notes(labelled, keep_texts)
        self.split_is_given = any(note.split for note in self.notes)
        if resolver:
            self._label_notes(resolver)
        if not self.split_is_given:
            self._make_split()
        elif resolver:
            self._check_given_split()

    def with_texts(self) -> Iterator[Note]:
        """Read the file again, and yield each note with its text."""
        waiting = dict(self._by_first_row)
        for row, entry in enumerate(self.source.entries(), start=1):
            if note := waiting.get(row):
                if _digest(entry.text or "") != note.digest:
                    break
                yield replace(waiting.pop(row), text=entry.text or "")
        if waiting:
            raise InputError(
                f"{self.source.name}: it changed while it was read. Run the command again."
            )

    def with_texts_of(
        self, chosen: Sequence[Note], task: str, progress: Progress
    ) -> Iterator[Note]:
        """Yield the chosen notes with their texts, one at a time, reporting progress as `task`."""
        ids = {note.id for note in chosen}
        texts = (note for note in self.with_texts() if note.id in ids)
        return (note for _, note in zip(track(chosen, task, progress), texts, strict=True))

    def warnings(self, notes: Sequence[Note] | None = None) -> list[str]:
        """Return sentences that count what was guessed or left out, in `notes` or in the file."""
        notes = self.notes if notes is None else notes
        ways = Counter(label.way for note in notes for label in note.labelled)
        empty = sum(not note.length for note in notes)
        unnamed = sum(note.given_patient_id is None for note in notes)
        any_named = unnamed < len(notes)
        corrections = self.reading.corrections_for(self.source.path) or "a file of `corrections`"
        unsure = f"Diagnoses in words that are unsure, ignored until {corrections} has their code"
        diagnoses = self.source.diagnoses
        counts = {
            "Empty notes, left out": empty,
            "Notes with no usable code, left out": sum(not note.usable for note in notes) - empty,
            "Codes with no category, ignored": ways["unmapped"],
            "Codes marked as ruled out, ignored": ways["ruled out"],
            "Diagnoses in words that are model-labelled": ways[MODEL_LABELLED],
            unsure: ways[UNSURE],
            "Short codes read as their unspecified completion": ways["unspecified"],
            "Unknown codes read as their nearest ancestor": ways["ancestor"],
            "Notes with no patient_id, each taken as a patient": unnamed if any_named else 0,
            "Ids that have codes and no note": diagnoses.unused if diagnoses else 0,
        }
        sentences = [f"{what}: {count}." for what, count in counts.items() if count]
        return sentences + self.format_warnings()

    def format_warnings(self) -> list[str]:
        """Return the warnings about how the files are written, such as a guessed encoding."""
        tables = [self.source.info, *(reader.info for reader in self.source.readers)]
        sentences = [
            f"The text is not UTF-8, and was read as {table.encoding}. If that is wrong, set "
            "`encoding` (--encoding)."
            for table in tables
            if table.guessed
        ]
        sentences += [warning for table in tables for warning in table.warnings]
        return list(dict.fromkeys(sentences))

    def notes_in(self, split: str | None, usable: bool = True) -> list[Note]:
        """Return the `usable` notes of `split`, or of all splits. Refuse an empty result."""
        if split is not None and split not in SPLITS:
            raise InputError(f"There is no split '{split}'. Choose train, dev or test.")
        notes = [note for note in self.notes if note.usable or not usable]
        if chosen := [note for note in notes if split in (None, note.split)]:
            return chosen
        name, patients = self.source.name, {note.patient_id for note in notes}
        if not self.split_is_given and (seed := seed_that_fills_splits(patients)) is not None:
            raise InputError(
                f"{name}: none of its {len(patients)} patients falls in the {split} split, since "
                f"each is placed by its id alone. Set `split_seed: {seed}` (--split-seed {seed}) "
                "before the first training, add a split column, or add patients."
            )
        where = f"the {split} split is empty: it has" if split else "the file has"
        raise InputError(
            f"{name}: {where} no note with text and a known code. Add some, or see what was "
            f"left out with `sponge data check {name}`."
        )

    def _gather_notes(self, labelled: bool, keep_texts: bool) -> list[Note]:
        notes: dict[str, Note] = {}
        has_id, previous = set(), None
        for entry in self.source.entries():
            self.rows += 1
            has_id.add(entry.id is not None)
            self._require_fields(entry, labelled, ids_are_mixed=len(has_id) > 1)
            note = _new_note(entry, entry.id or str(len(notes) + 1), keep_texts)
            if entry.id is None and previous and _adds_a_code(previous, note):
                note.id = previous.id
            if note.id in notes:
                self._merge(notes[note.id], note)
            else:
                notes[note.id] = self._by_first_row[self.rows] = note
            previous = notes[note.id] if len(note.codes) == 1 else None
        if not notes:
            raise InputError(f"{self.source.name}: the file has no notes. Add a row for each.")
        return list(notes.values())

    def _require_fields(self, entry: Entry, labelled: bool, ids_are_mixed: bool) -> None:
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

    def _merge(self, first: Note, later: Note) -> None:
        """Add a later row's codes to its note. The row may leave blanks, as merged cells do."""
        where = self.source.where(later.line)
        differing = {
            "text": later.length and later.digest != first.digest,
            "patient_id": later.given_patient_id and later.patient_id != first.patient_id,
            "split": later.split and later.split != first.split,
        }
        if column := next(filter(differing.get, differing), None):
            raise InputError(
                f"{where}: the same id as {self.source.info.unit} {first.line}, but another "
                f"{column}. Give each note its own id, or name that column with `columns` "
                "(--column id=NAME)."
            )
        first.codes = distinct_codes(first.codes + later.codes, where)

    def _label_notes(self, resolver: Resolver) -> None:
        codes = Counter(code for note in self.notes for code in note.codes)
        phrases = {}
        if self.reading.term_model:
            counts = {code.text: n for code, n in codes.items() if code.version == FREE_TEXT}
            phrases = label_phrases(counts, self.source.path, self.reading, resolver)
        labeller = Labeller(resolver, codes, phrases)
        for note in self.notes:
            note.labelled = labeller.label(note.codes, self.source.where(note.line))

    def _make_split(self) -> None:
        seed = self.reading.split_seed
        if self.rules == FIRST_RULES:
            splits = stratify_notes([note for note in self.notes if note.usable], seed)
        else:
            splits = {note.patient_id: split_of(note.patient_id, seed) for note in self.notes}
        for note in self.notes:
            note.split = splits.get(note.patient_id)

    def _check_given_split(self) -> None:
        """Refuse a usable note with no split, and a patient who is in two splits."""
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
                    f"{self.source.where(note.line)}: the patient of {self.source.info.unit} "
                    f"{first.line} is in both {first.split} and {note.split}. Keep each patient in "
                    "one split, or remove the split column."
                )


def resolver_for(reading: ReadOptions, labels: LabelSpace | None) -> Resolver:
    """Return the resolver for `labels` (CCSR by default), with any codes of the clinic's own."""
    ccsr_file = reading.ccsr_file
    scheme = labels.scheme(ccsr_file) if labels else ccsr_scheme(ccsr_map(ccsr_file))
    own_codes = read_own_codes(reading.own_codes, scheme) if reading.own_codes else None
    return Resolver(scheme, own_codes)


def read_notes(path: Path) -> list[Note]:
    """Read a file's notes with the default options, labelled with CCSR."""
    return NoteFile(path).notes


def stratify_notes(notes: Sequence[Note], seed: int) -> dict[str, Split]:
    """Return a split for each patient, so that each category is spread over all splits."""
    patients: dict[str, list[frozenset[str]]] = {}
    for note in notes:
        # A note with none of a study's own labels needs a split too, so it gets a blank category.
        patients.setdefault(note.patient_id, []).append(note.categories or frozenset([""]))
    return stratified_splits(patients, seed)


def _new_note(entry: Entry, note_id: str, keep_text: bool) -> Note:
    text = entry.text or ""
    digest = _digest(text)
    # With no id at all the text stands for the patient, so that row order decides no split.
    patient_id = entry.patient_id or f"\0{entry.id or digest.hex()}"
    from_row = (entry.codes or (), entry.split, entry.number, entry.language, entry.group)
    return Note(note_id, patient_id, text if keep_text else "", len(text), digest, *from_row)


def _digest(text: str) -> bytes:
    return hashlib.sha256(b" ".join(text.encode().split())).digest()[:16]


def _adds_a_code(above: Note, row: Note) -> bool:
    """Return whether a row with no id only adds one more code to the note above it."""
    same = (above.digest, above.patient_id, above.split) == (row.digest, row.patient_id, row.split)
    return same and len(row.codes) == 1 and row.codes[0] not in above.codes
