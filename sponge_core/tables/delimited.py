"""CSV, with any of the usual separators."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from sponge_core.errors import InputError
from sponge_core.tables.files import InputFile
from sponge_core.tables.limits import LONGEST_NOTE
from sponge_core.tables.rows import (
    TITLE_ROWS,
    Dialect,
    ExpectedHeader,
    Row,
    TableInfo,
    normalize_headers,
)
from sponge_core.tables.text import read_lines

SEPARATORS = ",;\t|"

_ONE_COLUMN = "\x1f"
_LONGEST_CELL = 2 * LONGEST_NOTE + 2
"""A note at the limit may be all CRLF."""


def delimited_rows(
    file: InputFile, header: ExpectedHeader, dialect: Dialect, facts: TableInfo
) -> Iterator[Row]:
    """The header is the first line that fits, under any title."""
    lines, separators = read_lines(file, dialect.encoding, facts), _given(dialect) or SEPARATORS
    filled = ((number, line) for number, line in enumerate(lines, start=1) if line.strip())
    for tried, (number, line) in zip(range(TITLE_ROWS), filled, strict=False):
        if line.startswith('{"'):
            raise InputError(f"{file}, line {number}: JSON starts here. Remove what is above.")
        if not tried and (said := re.fullmatch(r'"?sep=(.)"?[;,\s]*', line, re.IGNORECASE)):
            separators = _given(dialect) or said[1]
            continue
        readings = {separator: _cells(line, separator, dialect) for separator in separators}
        widest = sorted(readings, key=lambda one: -len(readings[one]))
        # With no header, the first row's own text may have more commas than it has cells.
        implied = (one for one in widest if header.implied(readings[one]))
        fitting = header.fits(normalize_headers(readings[widest[0]]))
        cells = readings[separator := widest[0] if fitting else next(implied, widest[0])]
        fits = header.fits(normalize_headers(cells))
        if fits and len(cells) == 1:
            # A title such as "Notes" also fits, and then the real header is the next line.
            following = next(lines, "")
            wider = max((_cells(following, one, dialect) for one in separators), key=len)
            if len(wider) > 1 and header.fits(normalize_headers(wider)):
                separator = max(separators, key=lambda one: len(_cells(following, one, dialect)))
                line, number = following, number + 1
            else:
                lines, separator = chain([following], lines), _ONE_COLUMN
        if fits or (names := header.implied(cells)):
            facts.format, facts.separator = "CSV", None if separator == _ONE_COLUMN else separator
            rows = cell_rows(file, chain([line], lines), separator, number, dialect.quotes)
            yield from _named_rows(
                file, next(rows)[1] if fits else names or (), rows, dialect.ragged
            )
            return
    raise header.missing_in(file)


def cell_rows(
    file: InputFile, lines: Iterable[str], separator: str, first_line: int, quotes: bool = True
) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty, each with the line on which it starts."""
    reader, number = _reader(lines, separator, quotes, strict=True), first_line
    try:
        for cells in reader:
            if cells and (cells[0].strip() or "".join(cells).strip()):
                yield number, cells
            number = first_line + reader.line_num
    except csv.Error as error:
        if "field limit" in str(error):
            raise InputError(
                f"{file}, line {number}: a cell has over {LONGEST_NOTE:,} characters, which is the "
                "limit. Shorten it, or close its quotation mark."
            ) from None
        raise InputError(
            f"{file}, line {number}: a quoted cell does not end where it should. Check that the "
            "file is not cut off. If its quotation marks are only text, set `quotes: false` "
            "(--no-quotes)."
        ) from None


def _given(dialect: Dialect) -> str | None:
    separator = {"tab": "\t", "\\t": "\t"}.get(dialect.separator or "", dialect.separator)
    if separator is not None and (len(separator) != 1 or separator in '"\r\n '):
        raise InputError(f"The separator is '{separator}'. Give one character such as ;, or tab.")
    return separator


def _cells(line: str, separator: str, dialect: Dialect) -> list[str]:
    return next(_reader([line[:100_000]], separator, dialect.quotes, strict=False), [])


def _reader(lines: Iterable[str], separator: str, quotes: bool, strict: bool) -> Any:
    csv.field_size_limit(_LONGEST_CELL)
    return csv.reader(
        lines,
        delimiter=separator,
        strict=strict,
        skipinitialspace=True,
        quoting=csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE,
    )


def _named_rows(
    file: InputFile, header: Sequence[str], rows: Iterator[tuple[int, list[str]]], ragged: bool
) -> Iterator[Row]:
    names = tuple(name.strip() for name in header)
    while not names[-1]:
        names = names[:-1]
    width, plain = len(names), normalize_headers(names)
    firsts = (names[0], f"\ufeff{names[0]}", f'\ufeff"{names[0]}"')
    for number, cells in rows:
        if ragged:
            cells += [""] * (width - len(cells))
        if len(cells) != width and (len(cells) < width or "".join(cells[width:]).strip()):
            raise InputError(
                f"{file}, line {number}: {len(cells)} cells, but the header has {width}. Give "
                "every row all its cells, and quote any that holds a separator or line break. If "
                "the separator was mistaken, set `separator` (--separator)."
            )
        # Files that were joined end to end repeat their header.
        if cells[0] not in firsts or normalize_headers(cells[:width]) != plain:
            yield Row(number, names, cells)
