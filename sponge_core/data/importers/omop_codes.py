"""Finding the diagnosis in a row of OMOP's clinical tables, by its source concept or value.

OMOP files an ICD code under the domain of its standard concept, so `Z79.01` (on anticoagulants) is
an observation. A source value is verbatim, and may be a code, a local id or words.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from sponge_core.codes.certainty import with_mark
from sponge_core.codes.parsing import ANOTHER_SYSTEM, Code
from sponge_core.data.importers.base import ImportRequest, id_key
from sponge_core.data.qualifiers import qualities_in
from sponge_core.tables.files import InputFile

CONDITIONS, _PROCEDURES = "condition_occurrence", "procedure_occurrence"
TABLES = {
    CONDITIONS: "condition",
    "observation": "observation",
    _PROCEDURES: "procedure",
    "measurement": "measurement",
    "drug_exposure": "drug",
    "device_exposure": "device",
    "death": "cause",
}
"""The clinical tables, each with the start of the names of its coded columns."""

# Outside the conditions, B12 may be a vitamin, J1100 a drug in HCPCS, and K40.1 an operation in
# OPCS. These shapes are ICD's alone.
_SURELY_ICD = re.compile(
    r"Z\d\d\w{0,4}|R\d{3,5}|[S-Y]\d\d\w{3}[ADS]|[A-Z]\d\w\.\w{1,4}|E?\d{3}\.\d\d?", re.I
)
_SURELY_ICD_PROCEDURE = re.compile(r"Z\d\d\.?\w{0,4}|V\d\d\.\d\d?", re.IGNORECASE)
_MAYBE_ICD = re.compile(r"[A-Z]\d\d\.?\w{0,4}", re.IGNORECASE)
_NO_CONCEPT = ("", "0")
_SAY_WHAT_THEY_ARE = "Name the table concept too, with the rows of their source concepts"


class _Concept(NamedTuple):
    vocabulary: str
    code: str


class _Reading(NamedTuple):
    """The codes of a row, with the reason to leave them out or the warning that they deserve."""

    codes: Sequence[Code] = ()
    fault: str = ""
    guess: str = ""


class SourceCodes:
    """Reads the clinical tables, and gives each row's diagnosis or counts why it has none."""

    def __init__(self, request: ImportRequest) -> None:
        self._request, self._tally = request, request.tally
        self._concept_files = request.tables("concept", required=False)
        self._concepts = self._read_concepts() if self._concept_files else {}
        # Millions of rows share some thousands of values.
        self._reading = lru_cache(maxsize=200_000)(self._read_row)

    def rows(
        self, table: str, columns: Sequence[str]
    ) -> Iterator[tuple[Sequence[Code], list[str]]]:
        """Yield the codes of each row that has a diagnosis, with its person and `columns`."""
        faults = Counter[str]()
        rows = self._cells(table, ("condition_status_source_value", *columns))
        for person, value, source, standard, status, *cells in rows:
            codes, fault, guess = self._reading(table, value, source, standard)
            if status and (mark := _certainty(status)):
                codes = [with_mark(code, mark) for code in codes]
            if guess:
                self._tally.guess(guess)
            if not fault:
                yield codes, [person, *cells]
                continue
            faults[fault] += 1
            for code in codes:
                self._tally.list_code(fault, code)
        self._tally.left_out += faults

    def _cells(self, table: str, columns: Sequence[str] = ()) -> Iterator[Sequence[str]]:
        """Yield each row's person, source value, source concept, standard concept and `columns`."""
        coded = [
            f"{TABLES[table]}_{end}" for end in ("source_value", "source_concept_id", "concept_id")
        ]
        for file in self._request.tables(table, required=table == CONDITIONS):
            rows = self._request.cells(file, "person_id", optional=(*coded, *columns))
            yield from (cells for _, cells in rows)

    def _read_concepts(self) -> dict[str, _Concept]:
        """Read only the concepts that the tables use, of the millions in a whole vocabulary."""
        used = {cell for table in TABLES for cells in self._cells(table) for cell in cells[2:]}
        wanted = set(map(id_key, used)).difference(_NO_CONCEPT)
        concepts = {}
        for file in self._concept_files:
            dialect = replace(
                self._request.reading.dialect, separator=None, quotes=not _has_tabs(file)
            )
            columns = ("concept_id", "vocabulary_id", "concept_code")
            for _, cells in self._request.cells(file, *columns, dialect=dialect):
                if (key := cells[0].strip('" ').removesuffix(".0")) in wanted:
                    concepts[key] = _Concept(*(cell.strip('" ') for cell in cells[1:]))
        return concepts

    def _read_row(self, table: str, value: str, source: str, standard: str) -> _Reading:
        value, concept = value.strip(), self._concepts.get(source := id_key(source))
        if concept:
            codes = self._request.codes_in_system(concept.code, concept.vocabulary)
            if codes and codes[0].version != ANOTHER_SYSTEM:
                return _Reading(codes)
        if table != CONDITIONS:
            return self._other_row(table, value, concept)
        if concept:
            return _Reading(self._beside_a_concept(value, concept))
        reading = self._condition_by_value(value, source)
        if not any(map(self._is_mapped, reading.codes)) and (
            concept := self._concepts.get(id_key(standard))
        ):
            codes = self._request.codes_in_system(concept.code, concept.vocabulary)
            if not reading.codes or any(map(self._is_mapped, codes)):
                return _Reading(codes)
        return reading

    def _beside_a_concept(self, value: str, concept: _Concept) -> list[Code]:
        """Return a condition whose source concept is not ICD, unless its value says more."""
        if value != concept.code:
            if self._request.resolver.is_known(value):
                return [self._tally.other_code(value, "")]
            codes = self._request.codes(value)
            if plain := [c for c in codes if "." in c.text and self._is_mapped(c)]:
                return plain
        return self._request.codes_in_system(concept.code, concept.vocabulary)

    def _condition_by_value(self, value: str, source: str) -> _Reading:
        request = self._request
        if not (codes := request.codes(value)):
            return _Reading(fault="Conditions with no source value")
        is_number = value.removesuffix(".0").isdigit() and not request.resolver.is_known(value)
        if not is_number or request.reading.icd_version == 9 or not self._is_mapped(codes[0]):
            return _Reading(codes)
        # A bare number that fits ICD-9-CM may as well be a local id.
        if self._concept_files or source not in _NO_CONCEPT:
            return _Reading(
                [self._tally.other_code(value, "")],
                guess="Conditions whose source value is a bare number with no known source "
                f"concept, taken as local ids: {{}}. {_SAY_WHAT_THEY_ARE}, or give "
                "--icd-version 9.",
            )
        return _Reading(
            codes,
            guess="Conditions whose source value is a bare number, read as ICD-9-CM: {}. If they "
            "are local ids, give --own-codes.",
        )

    def _other_row(self, table: str, value: str, concept: _Concept | None) -> _Reading:
        """Take a source value outside the conditions only if its shape leaves no doubt."""
        not_icd = _Reading(fault=f"Rows of {table} with no ICD code")
        if concept and concept.code == value:
            return not_icd
        shape = _SURELY_ICD_PROCEDURE if table == _PROCEDURES else _SURELY_ICD
        codes = [c for c in self._request.codes(value) if self._is_icd(c)]
        if sure := [code for code in codes if shape.fullmatch(code.text)]:
            return _Reading(sure)
        if not concept and _MAYBE_ICD.fullmatch(value) and codes:
            return _Reading(
                codes,
                fault=f"Rows of {table} whose source value may not be ICD",
                guess="Source values outside condition_occurrence that fit ICD-10 and other "
                f"systems too, left out: {{}}. {_SAY_WHAT_THEY_ARE}.",
            )
        return not_icd

    def _is_mapped(self, code: Code) -> bool:
        return not code.skipped and bool(self._request.resolver.by_version(code))

    def _is_icd(self, code: Code) -> bool:
        return code.version != ANOTHER_SYSTEM and not code.skipped


def _certainty(status: str) -> str:
    """Return the mark for a status such as "ruled out". A lone A may mean "on admission"."""
    qualities = qualities_in(status.strip()[:100], "remark", about_codes=False)
    return qualities.mark if qualities else ""


def _has_tabs(file: InputFile) -> bool:
    """Return whether a table has tabs as Athena's have, in which a quotation mark is only text."""
    with file.open() as stream:
        return b"\t" in stream.readline(1000)
