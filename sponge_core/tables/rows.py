"""What every kind of table is read with, and into."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from sponge_core.errors import InputError

TITLE_ROWS = 20
"""How far down a header is looked for."""


class Number(str):
    """A cell that was stored as a number, and so may have lost a leading zero."""


class Row(NamedTuple):
    number: int
    """The line on which it starts, or its row in a sheet."""
    names: tuple[str, ...]
    """As they are written. A name may stand twice."""
    cells: Sequence[object]
    """Each is text, None or, in JSON and Parquet, a list or a mapping."""


class NoHeaderError(InputError):
    pass


@dataclass(frozen=True)
class Dialect:
    """What a user may say of a table. Each is worked out if it is not said."""

    encoding: str | None = None
    separator: str | None = None
    quotes: bool = True
    sheet: str | None = None
    ragged: bool = False
    """Whether a row may lack its last cells."""


@dataclass(frozen=True)
class ExpectedHeader:
    """What a reader expects of a table's first row."""

    fits: Callable[[Sequence[str]], bool]
    """It is given the row's plain names."""
    wanted: str
    """Ends the sentence "Found no header with …", and gives the fix."""
    implied: Callable[[Sequence[str]], Sequence[str] | None] = lambda cells: None
    """The names for a table that starts with these cells, and has no header."""

    def missing_in(self, file: object) -> NoHeaderError:
        return NoHeaderError(f"{file}, row 1: found no header with {self.wanted}")


@dataclass
class TableInfo:
    """How a table turned out to be written."""

    format: str = ""
    encoding: str | None = None
    guessed: bool = False
    """Whether the encoding is a guess."""
    separator: str | None = None
    sheet: str | None = None
    unit: str = "line"
    """What a row's number counts."""
    warnings: list[str] = field(default_factory=list)


@lru_cache(maxsize=4096)
def normalize_header(header: str) -> str:
    """A column's name without case, spaces or punctuation: `Patient ID` is `patientid`."""
    return re.sub(r"[\W_]+", "", header).casefold()


def normalize_headers(cells: Sequence[object]) -> list[str]:
    # A note that is tried as a header must not stay in the cache.
    return [normalize_header(c) if isinstance(c, str) and len(c) < 100 else "" for c in cells]
