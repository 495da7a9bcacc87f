"""Counting the codes in the columns that are not read, so that none is dropped in silence."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from sponge_core.codes.cells import is_real, read_cell
from sponge_core.codes.grammar import RULED_OUT
from sponge_core.codes.parsing import (
    ANOTHER_SYSTEM,
    NOT_SHOWN,
    UNKNOWN_VERSION,
    WORDS,
    Code,
    normalize_code,
    shown,
)
from sponge_core.codes.resolver import Resolver
from sponge_core.codes.systems import ICD_NAME, SYSTEM_NAME, system_named, system_of_shape
from sponge_core.tables.rows import Row, normalize_header

IN_THE_COLUMN = "in the column"
"""How the reason begins for which a code in an unread column is `skipped`."""

_MOST_COLUMNS, _MOST_LISTED, _LONGEST_CELL = 1_000, 5_000, 300
_MOST_VALUES, _LONGEST_VALUE = 20, 40
_RULED_OUT, _SYSTEM = re.compile(RULED_OUT, re.IGNORECASE), re.compile(SYSTEM_NAME, re.IGNORECASE)
# `data import` keeps here the codes that it has already turned into categories.
_SOURCE_CODES = "source_codes"
_ABOUT_DIAGNOSES = re.compile(
    rf"diag|dx|dgns|^{ICD_NAME}|icd|диагноз|мкб|problem|condition|comorb|cause|ursache|ccsr"
)
_ABOUT_PROCEDURES = re.compile(r"proc(?!ess)|prcdr|prozedur|^(?:i10)?pr\d|^oper|^actes?\d*$")
# Ids, beds and postcodes can look like codes: P123, B12, N17.
_NO_CODES = re.compile(
    r"(?:id|key|nr|no|num|number|nummer|count|seq|rank|year|date|dt|time|datum|age)\d*$"
    r"|^(?:id|fecha|date|дата)|ward|room|bed|bett|station|zimmer|unit|zip|post|site|version"
    r"|by$|operator|user|doctor|arzt|provider|surgeon"
)
_DOTTED = re.compile(r"(?<![\w.])[A-ZА-ЯІ]\d\d\.\d[\dA-Z]{0,3}(?!\w|\.\d)")
_ICD9_PROCEDURE = re.compile(r"\d\d\.\d\d?")
_UNDOTTED = re.compile(r"(?:[A-Z]\d\d[\dA-Z]{0,4}(?:[;,| ]+|$))+")


@dataclass
class _Column:
    """What has been seen so far in one column that is not read."""

    system: str | None
    holds: str
    """What the header speaks of: `diagnoses`, `procedures`, `ids` or nothing."""
    cells: int = 0
    undotted_cells: int = 0
    undotted: int = 0
    """The number of codes with no dot, such as J45. They may be ids, so they are only counted."""
    codes: Counter[str] = field(default_factory=Counter)
    values: set[str] = field(default_factory=set)
    """The first few different cells that are short enough to be a system or a certainty."""


class UnreadColumns:
    """Looks through the columns that a table's reader does not use."""

    def __init__(self, resolver: Resolver) -> None:
        self._resolver = resolver
        self._columns: dict[str, _Column | None] = {}
        self._codes_in = lru_cache(maxsize=10_000)(self._find_codes)

    def look_at(self, row: Row, places: Sequence[int], read: Sequence[Code]) -> None:
        """Count the codes in these places of a row, except those that were `read` elsewhere."""
        for place in places:
            if not (cell := row.cells[place]) or not (column := self._column(row.names[place])):
                continue
            if row.names[place] == _SOURCE_CODES and self._are_categories(read):
                continue
            text = cell if isinstance(cell, str) else ";".join(_leaves(cell))
            column.cells += 1
            if len(column.values) < _MOST_VALUES and len(text) <= _LONGEST_VALUE:
                column.values.add(text.strip())
            is_short = len(text) <= _LONGEST_CELL and column.holds != "ids"
            is_undotted = is_short and not column.holds and _UNDOTTED.fullmatch(text)
            if is_short and (column.holds or is_undotted):
                found = self._codes_in(text, column.system or column.holds)
            elif "." in text:
                found = [c for c in _DOTTED.findall(text) if self._codes_in(c, "")]
            else:
                continue
            if found:
                taken = {normalize_code(code.text) for code in read}
                new = [code for code in found if normalize_code(code) not in taken]
                if is_undotted:
                    column.undotted_cells += 1
                    column.undotted += len(new)
                else:
                    is_full = len(column.codes) >= _MOST_LISTED
                    column.codes.update(
                        NOT_SHOWN if is_full and c not in column.codes else c for c in new
                    )

    def codes(self) -> Counter[Code]:
        """Return the codes that were found, each `skipped` for its column, with their rows."""
        found: Counter[Code] = Counter()
        for header, column in self._columns.items():
            if column is None:
                continue
            counts = column.codes.copy()
            if column.undotted and 2 * (column.undotted_cells + counts.total()) > column.cells:
                counts[NOT_SHOWN] += column.undotted
            reason = f"{IN_THE_COLUMN} '{header[:60]}', which is not read"
            is_icd = not column.system and column.holds != "procedures"
            version = UNKNOWN_VERSION if is_icd else ANOTHER_SYSTEM
            like = Code("", version, system=column.system or "", skipped=reason)
            found.update({like._replace(text=code): count for code, count in counts.items()})
        return found

    def likely_qualifiers(self) -> dict[str, str]:
        """Return `certainty` or `code_system` for each header whose cells look like one."""
        kinds = {h: _qualifier_like(c.values) for h, c in self._columns.items() if c is not None}
        return {header: kind for header, kind in kinds.items() if kind}

    def _are_categories(self, codes: Sequence[Code]) -> bool:
        return all(self._resolver.is_known(code.text) for code in codes)

    def _column(self, header: str) -> _Column | None:
        if header not in self._columns and len(self._columns) < _MOST_COLUMNS:
            self._columns[header] = _new_column(header[:100])
        return self._columns.get(header)

    def _find_codes(self, cell: str, holds: str) -> list[str]:
        """Return the real ICD codes in a cell or, for another system, all that look like codes."""
        is_icd = holds in ("diagnoses", "")
        codes = read_cell(cell, UNKNOWN_VERSION if is_icd else ANOTHER_SYSTEM, self._resolver)
        codes = tuple(code for code in codes if not code.skipped and shown(code) != WORDS)
        if not is_icd:
            coded = [c.text for c in codes if len(c.text) > 2 and any(map(str.isdigit, c.text))]
            # A column such as `procedure_ref` names no system, and may hold the case's id.
            is_named = holds != "procedures"
            return [t if is_named or _is_like_a_procedure(t) else NOT_SHOWN for t in coded]
        return [
            code.text
            for code in codes
            if is_real(code, self._resolver) or (_DOTTED.match(code.text) and holds)
        ]


def _new_column(header: str) -> _Column | None:
    """Return a column to look through, or None if its header rules out that it has codes."""
    name, system = normalize_header(header), system_named(header)
    if _NO_CODES.search(name) and not (system and name.endswith("id")):
        return _Column(None, "ids") if _ABOUT_DIAGNOSES.search(name) else None
    if _ABOUT_PROCEDURES.search(name):
        return _Column(system, "procedures")
    return _Column(system, "diagnoses" if system or _ABOUT_DIAGNOSES.search(name) else "")


def _is_like_a_procedure(text: str) -> bool:
    return bool(system_of_shape(text) or _ICD9_PROCEDURE.fullmatch(text))


def _qualifier_like(values: set[str]) -> str | None:
    if {"A", "G"} <= values <= set("AGVZ") or any(map(_RULED_OUT.fullmatch, values)):
        return "certainty"
    is_other = (_SYSTEM.fullmatch(value) and system_named(value) for value in values)
    return "code_system" if any(is_other) else None


def _leaves(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif isinstance(value, str):
        yield value
