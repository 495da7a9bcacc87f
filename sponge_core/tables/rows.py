"""The types that all table readers share: the options, the expected header, and a row."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from sponge_core.errors import InputError

TITLE_ROWS = 20
"""How many rows are searched for the header, since a title may stand above it."""
LONGEST_ROW = 16_000_000
"""The most characters in a line or a JSON record. JSON may escape one character as twelve."""
MOST_COLUMNS = 20_000
MOST_VALUES = 1_000_000
"""The most values in a JSON record, since each takes far more memory than its few characters."""


class Number(str):
    """A cell that was stored as a number, and so may have lost a leading zero."""

    __slots__ = ()


class Row(NamedTuple):
    """One row of a table. A cell is text, None or, in JSON and Parquet, a list or a mapping."""

    number: int
    """The line on which the row starts, or its place among a file's rows or records."""
    names: tuple[str, ...]
    """The headers as they are written. A header may occur twice."""
    cells: Sequence[object]

    def by_header(self) -> dict[str, object]:
        """Return the cells by their normalized headers."""
        return dict(zip(normalize_headers(self.names), self.cells, strict=False))


class NoHeaderError(InputError):
    """A table has no header with the expected columns."""


@dataclass(frozen=True)
class Dialect:
    """How a table is written. Whatever is None is detected."""

    encoding: str | None = None
    separator: str | None = None
    quotes: bool = True
    sheet: str | None = None
    ragged: bool = False
    """Whether a row may lack its last cells."""


@dataclass(frozen=True)
class ExpectedHeader:
    """How a caller recognizes the header of the table that it wants."""

    fits: Callable[[Sequence[str]], bool]
    """Tells whether a row's normalized cells are the header."""
    wanted: str
    """Ends the message "found no header with …", and gives the fix."""
    implied: Callable[[Sequence[str]], Sequence[str] | None] = lambda cells: None
    """Returns the headers of a table that has none, if these cells are its first row."""

    def matches(self, cells: Sequence[object]) -> bool:
        """Return whether these cells, as they are written, are the header."""
        return self.fits(normalize_headers(cells))

    def missing_in(self, file: object) -> NoHeaderError:
        """Return the error for a file that lacks the header."""
        return NoHeaderError(f"{file}, row 1: found no header with {self.wanted}")


@dataclass
class TableInfo:
    """How a table turned out to be written. A reader fills it in as it reads."""

    format: str = ""
    encoding: str | None = None
    guessed: bool = False
    """Whether the encoding is a guess among the code pages."""
    separator: str | None = None
    sheet: str | None = None
    unit: str = "line"
    """What `Row.number` counts: a line, a row, a record or a text."""
    warnings: list[str] = field(default_factory=list)


@lru_cache(maxsize=4096)
def normalize_header(header: str) -> str:
    """Return a header without case, spaces or punctuation: `Patient ID` becomes `patientid`."""
    return re.sub(r"[\W_]+", "", header).casefold()


def normalize_headers(cells: Sequence[object]) -> list[str]:
    """Normalize a row's cells as headers. Long text becomes blank, so that it is never cached."""
    return [normalize_header(c) if isinstance(c, str) and len(c) < 100 else "" for c in cells]


def cell_text(cell: object, key: str, where: str) -> str:
    """Return a cell's stripped text. `key` is the field of a note that it holds, for a message."""
    if cell is None:
        return ""
    if not isinstance(cell, str):
        raise InputError(
            f"{where}: '{key}' must be text. Name another column with `columns` "
            f"(--column {key}=NAME), or set `encoding` if it is bytes."
        )
    if not cell.isascii():
        # JSON can spell half a surrogate pair, which no tokenizer or UTF-8 writer accepts.
        cell = cell.encode("utf-8", "replace").decode()
    cell = cell.strip()
    # An export for Excel writes ="007" to keep the zeros.
    formula = key != "text" and cell[:2] == '="' and re.fullmatch(r'="([^"]*)"', cell)
    return formula[1] if formula else str(cell)
