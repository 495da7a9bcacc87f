"""Excel's xlsx."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

from sponge_core.errors import InputError, suggestion
from sponge_core.tables.files import InputFile, require_modest
from sponge_core.tables.limits import LARGEST_WORKBOOK
from sponge_core.tables.rows import (
    TITLE_ROWS,
    Dialect,
    ExpectedHeader,
    Number,
    Row,
    TableInfo,
    normalize_headers,
)

_LONGEST_CELL = 32_767

Lines = Iterator[tuple[int, list[str]]]


def workbook_rows(
    file: InputFile, header: ExpectedHeader, dialect: Dialect, facts: TableInfo
) -> Iterator[Row]:
    """Of the one sheet whose header fits. A formula gives the value that Excel last saved."""
    import openpyxl

    facts.format, facts.unit = "xlsx", "row"
    with file.seekable() as stream:
        _require_workbook(file, stream)
        try:
            with warnings.catch_warnings():
                # They are of styles and extensions, which do not touch a cell's value.
                warnings.simplefilter("ignore")
                book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            facts.sheet, names, lines = _sheet(file, book, header, dialect)
            full = 0
            for number, cells in lines:
                full += any(len(cell) == _LONGEST_CELL for cell in cells)
                if tuple(cells[: len(names)]) != names:
                    yield Row(number, names, cells + [""] * (len(names) - len(cells)))
        except InputError:
            raise
        except Exception:
            # openpyxl passes on whatever its parser raises, and that may quote a cell.
            raise InputError(
                f"{file}: the workbook is damaged. Save it again from Excel."
            ) from None
    if full:
        facts.warnings.append(
            f"Rows that Excel may have cut at {_LONGEST_CELL:,} characters: {full}."
        )


def _require_workbook(file: InputFile, stream: IO[bytes]) -> None:
    with zipfile.ZipFile(stream) as archive:
        members = archive.infolist()
    if not any(member.filename.startswith("xl/") for member in members):
        raise InputError(
            f"{file}: it is an archive or a document, and not xlsx. Unpack it, save it as xlsx or "
            "CSV, or use `sponge data import`."
        )
    unpacked = sum(member.file_size for member in members)
    require_modest(file, sum(member.compress_size for member in members), unpacked)
    if unpacked > LARGEST_WORKBOOK:
        raise InputError(
            f"{file}: it expands to over {LARGEST_WORKBOOK >> 30} GiB, which is the limit. Save it "
            "as CSV."
        )


def _sheet(
    file: InputFile, book: Any, header: ExpectedHeader, dialect: Dialect
) -> tuple[str, tuple[str, ...], Lines]:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if dialect.sheet is not None and dialect.sheet not in sheets:
        hint = suggestion(dialect.sheet, sheets) or f" It has: {', '.join(sheets)}."
        raise InputError(f"{file}: there is no sheet '{dialect.sheet}'.{hint}")
    fitting = []
    for title in [dialect.sheet] if dialect.sheet else sheets:
        top = list(islice(_lines(sheets[title]), TITLE_ROWS))
        headers = [line for line in top if header.fits(normalize_headers(line[1]))]
        # A title such as "Notes" also fits, and then the real header is the next row.
        if headers[1:] and sum(map(bool, headers[0][1])) == 1 < sum(map(bool, headers[1][1])):
            del headers[0]
        if headers:
            fitting.append((title, *headers[0]))
    if not fitting:
        raise header.missing_in(file)
    if len(fitting) > 1:
        raise InputError(
            f"{file}, row {fitting[1][1]}: the sheets '{fitting[0][0]}' and '{fitting[1][0]}' both "
            "have such a table. Set `sheet` (--sheet) to one."
        )
    title, start, names = fitting[0]
    return title, tuple(names), (line for line in _lines(sheets[title]) if line[0] > start)


def _lines(sheet: Any) -> Lines:
    # Some programs write a wrong size, and rows past it would be lost.
    sheet.reset_dimensions()
    for number, row in enumerate(sheet.iter_rows(), start=1):
        cells = [_text(cell) for cell in row]
        if any(cell.strip() for cell in cells):
            yield number, cells


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, str):
        return re.sub(r"_x00([01][0-9A-F])_", lambda found: chr(int(found[1], 16)), value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "" if value is None else str(value)
    # A format such as 0000 or 000.00 shows the zeros that the number has lost.
    if shown := re.fullmatch(r"(00+)(?:\.(0+))?", cell.number_format or ""):
        decimals = len(shown[2] or "")
        return f"{value:0{len(shown[1]) + decimals + bool(decimals)}.{decimals}f}"
    return Number(int(value) if value == int(value) else value)
