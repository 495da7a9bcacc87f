"""Reading the rows of an Excel workbook (xlsx) with openpyxl."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

from sponge_core.errors import InputError, suggestion
from sponge_core.tables.files import InputFile, limit_expansion
from sponge_core.tables.rows import TITLE_ROWS, Dialect, ExpectedHeader, Number, Row, TableInfo

LARGEST_WORKBOOK = 2**30
"""The most bytes that a workbook may unpack to, since all its text is held in memory."""
_EXCEL_CELL_LIMIT = 32_767

_Rows = Iterator[tuple[int, list[str]]]


def workbook_rows(
    file: InputFile, header: ExpectedHeader, dialect: Dialect, info: TableInfo
) -> Iterator[Row]:
    """Yield the rows of the one sheet whose header fits. A formula gives its last saved value."""
    import openpyxl

    info.format, info.unit = "xlsx", "row"
    with file.open_seekable() as stream:
        _require_workbook(file, stream)
        try:
            with warnings.catch_warnings():
                # The warnings are about styles and extensions, which never change a cell's value.
                warnings.simplefilter("ignore")
                workbook = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            info.sheet, names, lines = _find_sheet(file, workbook, header, dialect)
            full_rows = 0
            for number, cells in lines:
                full_rows += any(len(cell) == _EXCEL_CELL_LIMIT for cell in cells)
                if tuple(cells[: len(names)]) != names:
                    yield Row(number, names, cells + [""] * (len(names) - len(cells)))
        except InputError:
            raise
        except Exception:
            # openpyxl passes on whatever its parser raises, and that may quote a cell.
            raise InputError(
                f"{file}: the workbook is damaged. Save it again from Excel."
            ) from None
    if full_rows:
        info.warnings.append(
            f"Rows that Excel may have cut at {_EXCEL_CELL_LIMIT:,} characters: {full_rows}."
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
    limit_expansion(file, sum(member.compress_size for member in members), unpacked)
    if unpacked > LARGEST_WORKBOOK:
        raise InputError(
            f"{file}: it expands to over {LARGEST_WORKBOOK >> 30} GiB, which is the limit. Save it "
            "as CSV."
        )


def _find_sheet(
    file: InputFile, workbook: Any, header: ExpectedHeader, dialect: Dialect
) -> tuple[str, tuple[str, ...], _Rows]:
    """Return the title, the header and the rows of the sheet that holds the expected table."""
    sheets = {sheet.title: sheet for sheet in workbook.worksheets}
    if dialect.sheet is not None and dialect.sheet not in sheets:
        hint = suggestion(dialect.sheet, sheets) or f" It has: {', '.join(sheets)}."
        raise InputError(f"{file}: there is no sheet '{dialect.sheet}'.{hint}")
    fitting = []
    for title in [dialect.sheet] if dialect.sheet else sheets:
        top = list(islice(_sheet_rows(sheets[title]), TITLE_ROWS))
        headers = [line for line in top if header.matches(line[1])]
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
    return title, tuple(names), (line for line in _sheet_rows(sheets[title]) if line[0] > start)


def _sheet_rows(sheet: Any) -> _Rows:
    # Some programs write a wrong size, and rows past it would be lost.
    sheet.reset_dimensions()
    for number, row in enumerate(sheet.iter_rows(), start=1):
        cells = [_cell_text(cell) for cell in row]
        if any(cell.strip() for cell in cells):
            yield number, cells


def _cell_text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, str):
        # Excel escapes a control character, such as CR, as _x000D_.
        return re.sub(r"_x00([01][0-9A-F])_", lambda match: chr(int(match[1], 16)), value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "" if value is None else str(value)
    # A format such as 0000 or 000.00 shows the zeros that the number has lost.
    if zeros := re.fullmatch(r"00+(?:\.(0+))?", cell.number_format or ""):
        return f"{value:0{len(zeros[0])}.{len(zeros[1] or '')}f}"
    return Number(int(value) if value == int(value) else value)
