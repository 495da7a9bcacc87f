"""Reading the rows of a table. CSV is parsed here, and the other formats are handed on."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from sponge_core.errors import InputError
from sponge_core.tables.files import InputFile, read_chunks, split_lines
from sponge_core.tables.json_records import json_rows
from sponge_core.tables.parquet import parquet_rows
from sponge_core.tables.rows import (
    LONGEST_ROW,
    MOST_COLUMNS,
    TITLE_ROWS,
    Dialect,
    ExpectedHeader,
    Row,
    TableInfo,
    normalize_headers,
)
from sponge_core.tables.workbook import workbook_rows

TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".jsonl", ".ndjson", ".json", ".parquet", ".xlsx")
SEPARATORS = ",;\t|"
FREE_ROWS = 100_000
"""A table may have this many rows, and one more for each byte that it takes when stored."""
LONGEST_CELL = 1_000_000
"""The most characters in a CSV cell, counting a CRLF as one."""

_NO_SEPARATOR = "\x1f"
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*(\{|\]\s*$))')
_REFUSED_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office file. Save it as xlsx or CSV",
    b"%PDF": "a PDF. Export its content as a table",
    b"SQLite format 3": "a database. Export its content as a table",
    b"PGDMP": "a database dump. Export its content as a table",
    b"-- MySQL dump": "a database dump. Export its content as a table",
    b"--\n-- PostgreSQL": "a database dump. Export its content as a table",
    b"$FL2@(#)": "an SPSS file. Export it as CSV, with the codes as text",
    b"<stata_dta>": "a Stata file. Export it as CSV, with the codes as text",
    bytes(12) + b"\xc2\xea\x81\x60": "a SAS file. Export it as CSV, with the codes as text",
    b"\xfd7zXZ": "packed with xz. Unpack it, or use gzip",
    b"BZh9": "packed with bzip2. Unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "packed with zstd. Unpack it, or use gzip",
}


def read_rows(
    file: InputFile,
    header: ExpectedHeader,
    dialect: Dialect | None = None,
    info: TableInfo | None = None,
) -> Iterator[Row]:
    """Return a table's non-empty rows. The file's content, not its name, tells its format."""
    with file.open() as stream:
        start = stream.peek(16)
    most_rows = FREE_ROWS + file.stored_bytes()
    rows = _rows_by_format(file, start, header, dialect or Dialect(), info or TableInfo())
    return _within_limits(file, rows, most_rows)


def _within_limits(file: InputFile, rows: Iterator[Row], most_rows: int) -> Iterator[Row]:
    """Refuse a table that is packed tighter than real rows can be, as a decompression bomb is."""
    for count, row in enumerate(rows):
        if count == most_rows:
            raise InputError(
                f"{file}: it expands to over {FREE_ROWS:,} rows plus one for each of its bytes, "
                "which is the limit. If it is sound, unpack it or save it as plain CSV."
            )
        if len(row.names) > MOST_COLUMNS:
            raise InputError(
                f"{file}: it has over {MOST_COLUMNS:,} columns, which is the limit. Export fewer."
            )
        yield row


def _rows_by_format(
    file: InputFile, start: bytes, header: ExpectedHeader, dialect: Dialect, info: TableInfo
) -> Iterator[Row]:
    for magic, description in _REFUSED_FORMATS.items():
        if start.startswith(magic):
            raise InputError(f"{file}: it is {description}.")
    if start.startswith(b"PK\x03\x04"):
        return workbook_rows(file, header, dialect, info)
    if start.startswith(b"PAR1"):
        return parquet_rows(file, header, dialect, info)
    chunks = read_chunks(file, dialect.encoding, info)
    first = next(chunks, "")
    if _JSON_START.match(first):
        return json_rows(file, chain([first], chunks), header, info)
    return _csv_rows(file, _CountedText(file, chain([first], chunks)), header, dialect, info)


class _CountedText:
    """A CSV file's lines. Quoted cells let one row go on over any number of them."""

    def __init__(self, file: InputFile, chunks: Iterator[str]) -> None:
        self.lines = split_lines(file, self._counted(file, chunks))
        self.in_row = 0
        """The characters in the chunks that were read since the last row ended."""

    def _counted(self, file: InputFile, chunks: Iterator[str]) -> Iterator[str]:
        for chunk in chunks:
            if self.in_row > LONGEST_ROW:
                raise InputError(
                    f"{file}: a row has over {LONGEST_ROW:,} characters, which is the limit. Check "
                    "its quotation marks."
                )
            self.in_row += len(chunk)
            yield chunk


def _csv_rows(
    file: InputFile, text: _CountedText, header: ExpectedHeader, dialect: Dialect, info: TableInfo
) -> Iterator[Row]:
    """Find the header under any title, and the separator with it, and yield the rows below."""
    lines, chosen = text.lines, _chosen_separator(dialect)
    separators = chosen or SEPARATORS
    filled = ((number, line) for number, line in enumerate(lines, start=1) if line.strip())
    for attempt, (number, line) in enumerate(islice(filled, TITLE_ROWS)):
        if line.startswith('{"'):
            raise InputError(f"{file}, line {number}: JSON starts here. Remove what is above.")
        if attempt == 0 and (hint := re.fullmatch(r'(?i)"?sep=(.)"?[;,\s]*', line)):
            separators = chosen or hint[1]
            continue
        splits = _splits_of(line, separators, dialect)
        separator, cells = splits[0]
        if not header.matches(cells):
            # With no header, the first row's own text may have more commas than it has cells.
            separator, cells = next((s for s in splits if header.implied(s[1])), splits[0])
        is_header = header.matches(cells)
        if is_header and len(cells) == 1:
            # A title such as "Notes" also fits, and then the real header is the next line.
            next_line = next(lines, "")
            separator, cells = _splits_of(next_line, separators, dialect)[0]
            if len(cells) > 1 and header.matches(cells):
                line, number = next_line, number + 1
            else:
                lines, separator = chain([next_line], lines), _NO_SEPARATOR
        implied_names = None if is_header else header.implied(cells)
        if is_header or implied_names:
            info.format = "CSV"
            info.separator = None if separator == _NO_SEPARATOR else separator
            rows = _parse_csv(file, chain([line], lines), separator, number, dialect, text)
            yield from _named_rows(file, implied_names or next(rows)[1], rows, dialect.ragged)
            return
    raise header.missing_in(file)


def _chosen_separator(dialect: Dialect) -> str | None:
    separator = "\t" if dialect.separator in ("tab", "\\t") else dialect.separator
    if separator is not None and (len(separator) != 1 or separator in '"\r\n '):
        raise InputError(f"The separator is '{separator}'. Give one character such as ;, or tab.")
    return separator


def _splits_of(line: str, separators: str, dialect: Dialect) -> list[tuple[str, list[str]]]:
    """Return each separator with the cells that it splits `line` into, the most cells first."""
    splits: list[tuple[str, list[str]]] = [
        (separator, next(_csv_reader([line[:100_000]], separator, dialect, strict=False), []))
        for separator in separators
    ]
    return sorted(splits, key=lambda split: -len(split[1]))


def _csv_reader(lines: Iterable[str], separator: str, dialect: Dialect, strict: bool) -> Any:
    csv.field_size_limit(2 * LONGEST_CELL + 2)
    quoting: Any = csv.QUOTE_MINIMAL if dialect.quotes else csv.QUOTE_NONE
    return csv.reader(
        lines, delimiter=separator, strict=strict, skipinitialspace=True, quoting=quoting
    )


def _parse_csv(
    file: InputFile,
    lines: Iterable[str],
    separator: str,
    first_line: int,
    dialect: Dialect,
    text: _CountedText,
) -> Iterator[tuple[int, list[str]]]:
    """Yield the cells of each non-empty row, with the line on which the row starts."""
    reader, number = _csv_reader(lines, separator, dialect, strict=True), first_line
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield number, cells
            number, text.in_row = first_line + reader.line_num, 0
    except csv.Error as error:
        if "field limit" in str(error):
            raise InputError(
                f"{file}, line {number}: a cell has over {LONGEST_CELL:,} characters, which is the "
                "limit. Shorten it, or close its quotation mark."
            ) from None
        raise InputError(
            f"{file}, line {number}: a quoted cell does not end where it should. Check that the "
            "file is not cut off. If its quotation marks are only text, set `quotes: false` "
            "(--no-quotes)."
        ) from None


def _named_rows(
    file: InputFile, header: Sequence[str], rows: Iterator[tuple[int, list[str]]], ragged: bool
) -> Iterator[Row]:
    """Attach the header to each row, and refuse a row that has another number of cells."""
    names = tuple(name.strip() for name in header)
    while not names[-1]:
        names = names[:-1]
    width, normalized = len(names), normalize_headers(names)
    # Files that were joined end to end repeat their header, perhaps after a byte-order mark.
    header_starts = (names[0], f"\ufeff{names[0]}", f'\ufeff"{names[0]}"')
    for number, cells in rows:
        if ragged:
            cells += [""] * (width - len(cells))
        if len(cells) != width and (len(cells) < width or "".join(cells[width:]).strip()):
            raise InputError(
                f"{file}, line {number}: {len(cells)} cells, but the header has {width}. Give "
                "every row all its cells, and quote any that holds a separator or line break. If "
                "the separator was mistaken, set `separator` (--separator)."
            )
        if cells[0] not in header_starts or normalize_headers(cells[:width]) != normalized:
            yield Row(number, names, cells)
