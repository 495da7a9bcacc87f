"""The importer for OMOP CDM 5.4, which joins each note to the diagnoses of its visit."""

from collections import defaultdict
from collections.abc import Iterator

from sponge_core.codes.parsing import Code
from sponge_core.data.importers.base import ImportedNote, ImportRequest, id_key
from sponge_core.data.importers.omop_codes import CONDITIONS, TABLES, SourceCodes
from sponge_core.placeholders import is_placeholder

_VISIT_COLUMNS = ("visit_occurrence_id", "visit_detail_id")
_EVENT_COLUMNS = ("note_event_id", "note_event_field_concept_id")
_CONDITION_ID_FIELD = "1147127"
"""The concept by which `note_event_field_concept_id` says that a note is about one condition."""

_Key = tuple[str, str, str]
"""A person, the table of a visit, a visit's detail or a condition, and the row's id there."""


def omop(request: ImportRequest) -> Iterator[ImportedNote]:
    """Yield each row of `note`, with the diagnoses that any clinical table has for its visit."""
    notes = request.tables("note")
    diagnoses = _Diagnoses(request)
    for file in notes:
        columns = (*_VISIT_COLUMNS, *_EVENT_COLUMNS)
        for _, cells in request.cells(file, "note_id", "person_id", "note_text", optional=columns):
            note, person, text, visit, detail, event, field = cells
            keys = diagnoses.keys(person, visit, detail, _condition_of(event, field))
            request.tally.guess("Notes that name no visit, and so have no codes: {}.", not keys)
            text = "" if is_placeholder(text.strip()) else text
            yield ImportedNote(id_key(note), id_key(person), text, diagnoses.take(keys))
    diagnoses.count_unused()


class _Diagnoses:
    """The codes of the clinical tables, by the visit or condition through which notes find them."""

    def __init__(self, request: ImportRequest) -> None:
        self._request, self._tally = request, request.tally
        self._visit_of_detail: dict[str, str] = {}
        self._noted_conditions: set[str] = set()
        self._codes = defaultdict[_Key, list[Code]](list)
        self._used: set[_Key] = set()
        self._noted_in = defaultdict[_Key, list[_Key]](list)
        """The conditions of each visit that a note names, which are kept apart from its others."""
        self._read_links()
        source_codes = SourceCodes(request)
        for table in TABLES:
            self._read_table(table, source_codes)
        for person, kind, detail in list(self._codes):
            if kind == "detail" and detail in self._visit_of_detail:
                visit = (person, "visit", self._visit_of_detail[detail])
                self._codes[visit] += self._codes.pop((person, kind, detail))

    def keys(self, person: str, visit: str, detail: str, condition: str = "") -> list[_Key]:
        """Return the keys of a row's visit, or else its visit's detail, and of its condition."""
        person, detail = id_key(person), _reference(detail)
        visit = _reference(visit) or self._visit_of_detail.get(detail, "")
        stay = (person, "visit", visit) if visit else (person, "detail", detail)
        return [key for key in (stay, (person, "condition", condition)) if key[2]]

    def take(self, keys: list[_Key]) -> list[Code]:
        """Return the codes under a note's keys, and mark them as used."""
        keys = [*keys, *(noted for key in keys for noted in self._noted_in.get(key, ()))]
        self._used.update(keys)
        return [code for key in keys for code in self._codes.get(key, ())]

    def count_unused(self) -> None:
        """List the codes that no note took."""
        for key, codes in self._codes.items():
            if key not in self._used:
                self._tally.leave_out("Codes of visits with no note", codes, count=len(codes))

    def _read_links(self) -> None:
        """Read the visit of each visit's detail, and which conditions the notes are about."""
        request = self._request
        for file in request.tables("visit_detail", required=False):
            for _, (visit, detail) in request.cells(file, *_VISIT_COLUMNS):
                self._learn_visit(visit, detail)
        for file in request.tables("note"):
            rows = request.cells(file, "note_id", optional=(*_VISIT_COLUMNS, *_EVENT_COLUMNS))
            for _, (_, visit, detail, event, field) in rows:
                self._learn_visit(visit, detail)
                if condition := _condition_of(event, field):
                    self._noted_conditions.add(condition)

    def _learn_visit(self, visit: str, detail: str) -> None:
        if detail and _reference(detail) and _reference(visit):
            self._visit_of_detail.setdefault(_reference(detail), _reference(visit))

    def _read_table(self, table: str, source_codes: SourceCodes) -> None:
        no_visit = (
            "Conditions with no visit" if table == CONDITIONS else f"Rows of {table} with no visit"
        )
        columns = (*_VISIT_COLUMNS, "condition_occurrence_id")
        for codes, (person, visit, detail, row_id) in source_codes.rows(table, columns):
            self._learn_visit(visit, detail)
            is_noted = table == CONDITIONS and id_key(row_id) in self._noted_conditions
            keys = self.keys(person, visit, detail, id_key(row_id) if is_noted else "")
            if not keys:
                self._tally.leave_out(no_visit, codes)
                continue
            self._codes[keys[-1]] += codes
            if keys[1:]:
                self._noted_in[keys[0]].append(keys[1])


def _condition_of(event: str, field: str) -> str:
    return id_key(event) if id_key(field) == _CONDITION_ID_FIELD else ""


def _reference(cell: str) -> str:
    """Return the id in a foreign key's cell, where 0 also stands for none."""
    return "" if (key := id_key(cell)) == "0" else key
