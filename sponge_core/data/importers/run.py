"""Running an importer: checking and counting its notes on their way to the output."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from sponge_core.codes.code_label import CodeLabel
from sponge_core.codes.conventions import LOST_ZERO, lost_zeros, settled_codes
from sponge_core.codes.parsing import Code, codes_as_fields
from sponge_core.codes.who import Edition
from sponge_core.data.importers.base import ImportedNote, ImportRequest
from sponge_core.data.importers.tally import Tally
from sponge_core.data.limits import distinct_codes, normalize_note
from sponge_core.data.markup import without_markup
from sponge_core.data.note_warnings import about_zeros
from sponge_core.errors import InputError
from sponge_core.split_names import SPLITS, Split

FEWEST_NOTES = 4
"""The notes that a category needs for the published recipe to keep it."""

_SYSTEM_NAMES: dict[Edition, str] = {"who": "ICD-10-WHO", "cm": "ICD-10-CM"}

Importer = Callable[[ImportRequest], Iterator[ImportedNote]]


@dataclass
class ImportSummary:
    """Counts of what an import wrote, and of what it left out."""

    notes: int = 0
    notes_with_a_category: int = 0
    patients: int = 0
    codes: int = 0
    """The codes of each note, and those that reached no note. The published recipe omits these."""
    codes_with_a_category: int = 0
    categories: int = 0
    splits: dict[str, int] = field(default_factory=dict)
    left_out: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    unlabelled_codes: dict[str, dict[str, int]] = field(default_factory=dict)
    """Each code that became no label, and how often, by reason. The commonest come first."""


class ImportRun:
    """One import, which turns an importer's notes into records and sums them up.

    The `published` recipe (Papaioannou et al., LREC 2022) keeps only exact, common categories,
    and only the notes in its `splits`, if it has any.
    """

    def __init__(
        self,
        importer: Importer,
        request: ImportRequest,
        published: bool,
        splits: Mapping[str, Split] | None,
    ) -> None:
        self._importer, self._request, self._tally = importer, request, request.tally
        self._splits = splits
        self._label = cache(self._find_label)
        self._written_codes: set[Code] = set()
        self._needs_edition = cache(self._depends_on_edition)
        self._resolver = cache(request.resolver.in_edition)
        self._published = published
        self._common = self._common_categories() if published else None
        self.summary = ImportSummary()

    def rows(self) -> Iterator[Mapping[str, object]]:
        """Yield the records to write, and fill in `summary`."""
        summary = self.summary
        patients, splits, all_categories = set(), Counter[str | None](), set[str]()
        for note in self._notes(self._tally):
            categories = self._count_codes(note.codes)
            labels = codes_as_fields(note.codes) | self._edition_field(note.codes)
            if self._published:
                source_codes = sorted(code.text for code in note.codes)
                labels = {"codes": sorted(categories), "source_codes": source_codes}
                if not categories:
                    self._tally.leave_out("Notes that the recipe leaves with no category")
                    continue
            self._written_codes.update(note.codes)
            summary.notes += 1
            summary.notes_with_a_category += bool(categories)
            patients.add(note.patient_id or note.id)
            splits[note.split] += 1
            all_categories |= categories
            about = {"patient_id": note.patient_id, "split": note.split, "language": note.language}
            about = {key: value for key, value in about.items() if value}
            yield {"id": note.id, **about, "text": note.text, **labels}
        summary.patients, summary.categories = len(patients), len(all_categories)
        summary.splits = {split: splits[split] for split in SPLITS if splits[split]}
        if not self._published:
            self._check_zeros()
        self._add_tally()

    def _check_zeros(self) -> None:
        """Refuse ICD-9 codes that a spreadsheet has taken for numbers, or warn if that may be."""
        doubtful, is_sure = lost_zeros(self._written_codes, self._request.resolver, floats=False)
        if is_sure:
            raise InputError(f"{self._request.place}: {LOST_ZERO}")
        for sentence in about_zeros(doubtful):
            self._tally.warn(sentence)

    def _add_tally(self) -> None:
        """Put what was left out into the summary, and refuse an import that has no note."""
        summary, tally = self.summary, self._tally
        summary.left_out, summary.warnings = dict(tally.left_out), tally.warnings()
        summary.unlabelled_codes = tally.unlabelled()
        if not self._published:
            unlabelled = sum(sum(codes.values()) for codes in summary.unlabelled_codes.values())
            summary.codes = summary.codes_with_a_category + unlabelled
        if not summary.notes:
            why = "; ".join(f"{what}: {count}" for what, count in summary.left_out.items())
            raise InputError(
                f"{self._request.place}: there is no note to import. {why or 'It is empty'}."
            )

    def _count_codes(self, codes: Sequence[Code]) -> set[str]:
        """Return the categories of one note's codes, and list each code that gives none."""
        categories, common = set[str](), self._common
        self.summary.codes += len(codes)
        for code, label in zip(codes, map(self._label, codes), strict=True):
            self.summary.codes_with_a_category += bool(label.categories)
            categories.update(label.categories)
            if not label.categories or (common is not None and common.isdisjoint(label.categories)):
                self._list_unlabelled(code, label)
            elif label.way == "own" and not self._published:
                self._tally.warn(
                    "The file keeps the clinic's own codes. Give the same `own_codes` "
                    "(--own-codes) wherever it is read."
                )
        return categories if common is None else categories & common

    def _list_unlabelled(self, code: Code, label: CodeLabel) -> None:
        if code.skipped:
            self._tally.list_code(f"Look-alikes of a code, {code.skipped}", code)
        elif label.way == "ruled out":
            self._tally.list_code("Codes marked as ruled out", code)
        elif self._published and label.way != "unmapped":
            self._tally.list_code("Codes that the recipe finds inexact or rare", code)
        else:
            self._tally.list_unmapped(code)

    def _edition_field(self, codes: Sequence[Code]) -> dict[str, object]:
        """Return the field that names the source's edition of ICD-10, if these codes need it."""
        edition = self._request.edition
        is_needed = edition and any(map(self._needs_edition, codes))
        return {"code_system": _SYSTEM_NAMES[edition]} if edition and is_needed else {}

    def _depends_on_edition(self, code: Code) -> bool:
        if code.version == 9:
            return False
        as_who, as_cm = (self._resolver(name).by_version(code).get(10) for name in _SYSTEM_NAMES)
        return (as_who and as_who.categories) != (as_cm and as_cm.categories)

    def _notes(self, tally: Tally) -> Iterator[ImportedNote]:
        """Run the importer, and yield its notes normalized, without empty notes and copies."""
        request = replace(self._request, tally=tally)
        written: dict[str, tuple[int, Sequence[Code]]] = {}
        for number, note in enumerate(self._importer(request), start=1):
            where = f"{request.place}, note {number}"
            note_id, words = note.id.strip() or f"note {number}", self._words(note.text, tally)
            if words is None:
                tally.leave_out("Notes in damaged RTF", note.codes)
            elif not (text := normalize_note(words, where)):
                tally.leave_out("Empty notes", note.codes)
            elif self._splits is not None and note_id not in self._splits:
                tally.leave_out("Cases that the published split lacks", note.codes)
            elif note_id not in written:
                written[note_id] = hash(text), note.codes
                split = self._splits[note_id] if self._splits else note.split
                codes = distinct_codes(note.codes, where)
                yield note._replace(id=note_id, text=text, codes=codes, split=split)
            elif written[note_id][0] == hash(text):
                further = (code for code in note.codes if code not in written[note_id][1])
                tally.leave_out("Copies of a note", further)
            else:
                raise InputError(
                    f"{where}: an earlier note has the same id, but another text. Give each its "
                    "own id, or keep each language in a folder named by its code, such as en."
                )

    def _words(self, text: str, tally: Tally) -> str | None:
        """Return a text without RTF or HTML, or None if its RTF is damaged."""
        try:
            words, markup = (text, None) if self._published else without_markup(text)
        except ValueError:
            return None
        if markup:
            tally.record_markup(markup)
        return words

    def _common_categories(self) -> set[str]:
        counts = Counter[str]()
        for note in self._notes(Tally()):
            counts.update({c for code in note.codes for c in self._label(code).categories})
        return {category for category, count in counts.items() if count >= FEWEST_NOTES}

    def _find_label(self, code: Code) -> CodeLabel:
        resolver = self._resolver(self._request.edition)
        if not self._published and code.text[-1:].isalpha():
            # The last letter may be a German mark of certainty.
            code = settled_codes([code], resolver).get(code, code)
        if resolver.is_ruled_out(code):
            return CodeLabel("ruled out")
        if code.skipped or not (matches := list(resolver.by_version(code).values())):
            return CodeLabel("unmapped")
        allowed = (m for m in matches if not self._published or m.way in ("exact", "own"))
        return next(allowed, matches[0]._replace(categories=()))
