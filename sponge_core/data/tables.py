"""Records from CSV and JSON Lines files. Messages give line numbers and never a cell's content."""

import codecs
import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TextIO

from sponge_core.errors import InputError

Record = list[tuple[str, object]]
"""Pairs of a column's plain name and its cell. A name may stand twice."""

_SEPARATORS = ",;\t|"
_TITLE_ROWS = 20
_LONGEST_CELL = 2**31 - 1
_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".parquet", ".zip", ".pdf", ".docx")


def plain_name(header: str) -> str:
    """A column's name without case, spaces or punctuation: `Patient ID` is `patientid`."""
    return re.sub(r"[\W_]+", "", header).casefold()


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open UTF-8, or UTF-16 with a byte-order mark, gzipped or not."""
    if path.suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"{path}: {path.suffix} files are not read. Save it as CSV in UTF-8.")
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as raw:
            wide = raw.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
            yield io.TextIOWrapper(raw, "utf-16" if wide else "utf-8-sig", newline="")
    except FileNotFoundError:
        raise InputError(f"{path}: there is no such file. Check the path.") from None
    except UnicodeError:
        raise InputError(f"{path}: the text is not UTF-8. Save the file as UTF-8.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"{path}: the gzip data is damaged or cut off. Copy it again.") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Name a file that can be read.") from None


def read_records(
    path: Path, is_header: Callable[[list[str]], bool], expected: str
) -> Iterator[tuple[int, Record]]:
    """Each record with the line on which it starts. The content tells JSON Lines from CSV.

    A CSV file's header is the first line whose plain names satisfy `is_header`. `expected` says
    what that is, for the message when there is none.
    """
    with open_text(path) as stream:
        lines = ((number, line) for number, line in enumerate(stream, start=1) if line.strip())
        for tried, (number, line) in enumerate(lines):
            if "\0" in line:
                raise InputError(f"{path}: the text is not UTF-8. Save the file as UTF-8.")
            if tried == 0 and re.match(r"\s*(\{|\[\s*(\{|$))", line):
                yield from _json_records(path, chain([(number, line)], lines))
                return
            if line.startswith('{"'):
                raise InputError(f"{path}, line {number}: JSON starts here. Remove what is above.")
            if separator := _header_separator(line, is_header):
                rows = csv_rows(path, chain([line], stream), separator, number)
                yield from _csv_records(path, rows)
                return
            if tried == _TITLE_ROWS:
                break
    raise InputError(f"{path}: found no header with {expected}.")


def csv_rows(
    path: Path, lines: Iterable[str], separator: str, first_line: int, quoted: bool = True
) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty, each with the line on which it starts."""
    csv.field_size_limit(_LONGEST_CELL)
    reader = csv.reader(
        lines,
        delimiter=separator,
        strict=True,
        skipinitialspace=True,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
    )
    number = first_line
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield number, cells
            number = first_line + reader.line_num
    except csv.Error:
        raise InputError(
            f"{path}, line {number}: a quoted cell does not end where it should. Double each "
            "quotation mark inside a cell, and check that the file is not cut off."
        ) from None


def _header_separator(line: str, is_header: Callable[[list[str]], bool]) -> str | None:
    csv.field_size_limit(_LONGEST_CELL)
    readings = {
        separator: [plain_name(cell) for cell in next(csv.reader([line], delimiter=separator))]
        for separator in _SEPARATORS
    }
    widest = max(readings, key=lambda separator: len(readings[separator]))
    return widest if is_header(readings[widest]) else None


def _csv_records(path: Path, rows: Iterator[tuple[int, list[str]]]) -> Iterator[tuple[int, Record]]:
    names = [plain_name(cell) for cell in next(rows)[1]]
    while not names[-1]:
        names.pop()
    for number, cells in rows:
        if len(cells) < len(names) or any(cell.strip() for cell in cells[len(names) :]):
            raise InputError(
                f"{path}, line {number}: {len(cells)} cells, but the header has {len(names)}. "
                "Give every row all its cells, and quote any that holds a separator or line break."
            )
        # Files that were joined end to end repeat their header.
        if (
            plain_name(cells[0]) != names[0]
            or [plain_name(c) for c in cells[: len(names)]] != names
        ):
            yield number, list(zip(names, cells, strict=False))


class _Pairs(list[tuple[str, object]]):
    """A JSON object with its repeated keys kept."""


def _json_records(path: Path, lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, Record]]:
    for number, line in lines:
        try:
            # Numbers stay as they were written, because ids and codes are text.
            record = json.loads(
                line.lstrip("\ufeff"),
                object_pairs_hook=_Pairs,
                parse_int=str,
                parse_float=str,
                parse_constant=lambda _: None,
            )
        except (json.JSONDecodeError, RecursionError):
            record = None
        if not isinstance(record, _Pairs):
            raise InputError(
                f"{path}, line {number}: not a whole JSON object. JSON Lines has one object on "
                "each line, with no brackets around them or commas between them."
            )
        yield number, [(plain_name(key), value) for key, value in record]
