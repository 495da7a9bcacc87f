"""Counting the codes in the columns that are not read, so that none is dropped in silence."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from sponge_core.codes.cells import is_real, read_cell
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
from sponge_core.codes.systems import ICD_NAME, system_named
from sponge_core.tables.rows import Row, normalize_header

_MOST_COLUMNS, _MOST_LISTED, _LONGEST_CELL = 1_000, 5_000, 300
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
_UNDOTTED = re.compile(r"(?:[A-Z]\d\d[\dA-Z]{0,4}(?:[;,| ]+|$))+")


@dataclass
class _Column:
    """What one unread column has held so far."""

    system: str | None
    holds: str
    """What the header speaks of: `diagnoses`, `procedures`, `ids` or nothing."""
    cells: int = 0
    undotted_cells: int = 0
    undotted: int = 0
    """The number of codes that could be ids as well, and so are counted and not kept."""
    codes: Counter[str] = field(default_factory=Counter)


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
            reason = f"in the column '{header[:60]}', which is not read"
            is_icd = not column.system and column.holds != "procedures"
            version = UNKNOWN_VERSION if is_icd else ANOTHER_SYSTEM
            like = Code("", version, system=column.system or "", skipped=reason)
            found.update({like._replace(text=code): count for code, count in counts.items()})
        return found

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
            return [c.text for c in codes if len(c.text) > 2 and any(map(str.isdigit, c.text))]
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


def _leaves(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif isinstance(value, str):
        yield value
