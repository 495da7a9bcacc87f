"""Reading a file into labelled, split notes, in the same way for every command."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from sponge_core.codes.ccsr import ccsr_map
from sponge_core.codes.code_label import CodeLabel
from sponge_core.codes.conventions import LOST_ZERO, lost_zeros, settled_codes
from sponge_core.codes.labeller import Labeller
from sponge_core.codes.labels import LabelSpace
from sponge_core.codes.own_codes import read_own_codes
from sponge_core.codes.parsing import FREE_TEXT, UNKNOWN_VERSION, Code
from sponge_core.codes.resolver import Resolver, ccsr_scheme
from sponge_core.codes.who import Edition
from sponge_core.data import note_warnings
from sponge_core.data.free_text import label_phrases
from sponge_core.data.gathering import FirstGatherer, Gatherer
from sponge_core.data.note import Note as Note
from sponge_core.data.note import text_digest
from sponge_core.data.read_options import ReadOptions
from sponge_core.data.source import NoteSource
from sponge_core.data.splits import seed_that_fills_splits, split_of, stratified_splits
from sponge_core.errors import InputError
from sponge_core.progress import Progress, track
from sponge_core.reading_rules import CURRENT_RULES, FIRST_RULES
from sponge_core.split_names import SPLITS, Split

_LISTS_SHARED = 50_000


class NoteFile:
    """The notes of a file, in its order. Rows with the same id are one note.

    If `labelled`, notes get the categories of `labels` (CCSR by default), and every usable note has
    a split: the file's own, or one made by patient. Without `keep_texts`, memory does not follow
    the size of the texts, and `with_texts` reads them again. `labels` also names the version of
    the reading rules, even if the notes are not `labelled`.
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
        self.source = NoteSource(path, self.reading, resolver, self.rules)
        gatherer = (FirstGatherer if self.rules == FIRST_RULES else Gatherer)(
            self.source, labelled, keep_texts
        )
        self.notes = gatherer.notes()
        self.rows, self._joined = gatherer.rows, gatherer.joined
        self.unread = self.source.unread_codes()
        """The file's codes that belong to no note, each `skipped` for its reason."""
        self.edition: Edition | None = None
        """Whose ICD-10 the codes were read as, if the settings or the codes tell."""
        self._code_warnings: list[str] = []
        self.split_is_given = any(note.split for note in self.notes)
        if resolver:
            self._label_notes(resolver)
        if not self.split_is_given:
            self._make_split()
        elif resolver:
            self._check_given_split()

    def with_texts(self) -> Iterator[Note]:
        """Read the file again, and yield each note with its text."""
        waiting = {note.row: note for note in self.notes}
        for row, entry in enumerate(self.source.entries(), start=1):
            if note := waiting.get(row):
                if text_digest(entry.text or "") != note.digest:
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
        chosen = self.notes if notes is None else notes
        corrections = self.reading.corrections_for(self.source.path)
        return [
            *note_warnings.about_notes(chosen, self.source),
            *note_warnings.about_codes(chosen, corrections),
            *note_warnings.about_unread(self.unread),
            *self._code_warnings,
            *self.format_warnings(),
        ]

    def format_warnings(self) -> list[str]:
        """Return the warnings about how the files are written, such as a guessed encoding."""
        return note_warnings.about_format(self.source, self._joined)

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

    def _settle_codes(self, resolver: Resolver) -> None:
        """Read anew the codes that the rest of the file explains, and refuse lost zeros."""
        codes = {code for note in self.notes for code in note.codes}
        if settled := settled_codes(codes, resolver):
            for note in self.notes:
                note.codes = tuple(dict.fromkeys(settled.get(code, code) for code in note.codes))
        doubtful, is_sure = lost_zeros(codes - settled.keys(), resolver, self.source.has_floats)
        if is_sure:
            first = next(note for note in self.notes if not doubtful.isdisjoint(note.codes))
            raise InputError(f"{self.source.where(first.line)}: {LOST_ZERO}")
        self._code_warnings += note_warnings.about_zeros(doubtful)

    def _label_notes(self, resolver: Resolver) -> None:
        if self.rules != FIRST_RULES:
            self._settle_codes(resolver)
            resolver = resolver.in_edition(resolver.edition or self.source.edition)
        codes = Counter(code for note in self.notes for code in note.codes)
        icd10 = (code for code in codes if code.version in (UNKNOWN_VERSION, 10))
        resolver = resolver.for_codes(code.text for code in icd10 if not code.skipped)
        self.edition, phrases = resolver.edition, {}
        if self.reading.term_model:
            counts = {code.text: n for code, n in codes.items() if code.version == FREE_TEXT}
            phrases = label_phrases(counts, self.source.path, self.reading, resolver)
        labeller = Labeller(resolver, codes, phrases)
        shared: dict[tuple[Code, ...], Sequence[CodeLabel]] = {}
        for note in self.notes:
            where = self.source.where(note.line)
            note.labelled = shared.get(note.codes) or labeller.label(note.codes, where)
            if len(shared) < _LISTS_SHARED:
                shared[note.codes] = note.labelled
        found = {c for note in self.notes for label in note.labelled for c in label.categories}
        self._code_warnings += resolver.scheme.warnings(found)

    def _make_split(self) -> None:
        seed = self.reading.split_seed
        if self.rules == FIRST_RULES:
            splits = stratify_notes([note for note in self.notes if note.usable], seed)
            for note in self.notes:
                note.split = splits.get(note.patient_id)
        else:
            for note in self.notes:
                note.split = split_of(note.patient_id, seed)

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
    return Resolver(scheme, own_codes, reading.icd10_edition)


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
