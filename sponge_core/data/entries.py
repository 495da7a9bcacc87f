"""Reading a table of notes or diagnoses: what each of its rows says."""

import re
from collections import Counter
from collections.abc import Generator, Mapping, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from sponge_core.codes.cells import read_cell
from sponge_core.codes.parsing import UNKNOWN_VERSION, Code
from sponge_core.codes.resolver import Resolver
from sponge_core.data import limits
from sponge_core.data.code_columns import (
    CodeColumn,
    code_columns,
    diagnosis_places,
    other_system_places,
)
from sponge_core.data.columns import (
    ALL_HEADERS,
    USUAL_HEADERS,
    find_fields,
    has_usual_header,
    visit_columns,
)
from sponge_core.data.read_options import ReadOptions
from sponge_core.data.row_codes import RowCodes
from sponge_core.data.unread import UnreadColumns
from sponge_core.errors import InputError
from sponge_core.placeholders import is_placeholder
from sponge_core.split_names import SPLIT_NAMES, Split
from sponge_core.tables.files import InputFile
from sponge_core.tables.reader import read_rows
from sponge_core.tables.rows import ExpectedHeader, Row, TableInfo, cell_text, normalize_header

_PLAIN_FIELDS = ("id", "text", "patient_id", "split", "language", "join", "group")
_DASHES = re.compile(r" *-+ *")
_SEVERAL_CODES = re.compile(r"[;|]\s*\w|\d\s*[, ]\s*[A-Za-z]?\d\d")


class Entry(NamedTuple):
    """What one row says about a note. A field is None if the table has no such column."""

    number: int
    id: str | None = None
    text: str | None = None
    codes: tuple[Code, ...] | None = None
    patient_id: str | None = None
    split: Split | None = None
    language: str | None = None
    join: str | None = None
    group: str | None = None
    """The cell of the column by which `sponge data partition --by` groups the notes."""
    visit: str | None = None
    """A key that identifies the visit, for a row with no id and one diagnosis. Otherwise None."""

    @property
    def join_key(self) -> str:
        """The value that joins a note to its rows in a table of diagnoses."""
        return (self.id if self.join is None else self.join) or ""


class Layout(NamedTuple):
    """Which columns hold what, under one row of headers."""

    fields: Mapping[str, Sequence[int]]
    codes: Sequence[CodeColumn]
    visit: Sequence[int] = ()
    """The columns that tell a patient's visits apart, such as a date."""
    unread: Sequence[int] = ()


class EntryReader:
    """Reads one table's rows as entries. Without a `resolver` it reads no codes."""

    def __init__(self, file: InputFile, reading: ReadOptions, resolver: Resolver | None) -> None:
        self.file, self.reading, self.resolver = file, reading, resolver
        self.info = TableInfo()
        self.headers: dict[str, None] = {}
        self.columns: dict[str, list[str]] = {}
        """The headers that were taken for each field."""
        self.placeholders: Counter[str] = Counter()
        """How many cells of each field held a mark such as NULL, and were taken as blank."""
        self.row_codes = RowCodes(reading, resolver) if resolver else None
        self.unread = UnreadColumns(resolver) if resolver else None

    def where(self, number: int) -> str:
        """Name the file and a row, for a message."""
        return f"{self.file}, {self.info.unit} {number}"

    def notes(self) -> Generator[Entry, None, None]:
        """Yield the entries of a table of notes."""
        wanted = "a 'text' column. Name the column of notes with `columns` (--column text=NAME)."
        return self._entries(ExpectedHeader(partial(self._has_column, "text"), wanted))

    def diagnoses(self) -> Generator[Entry, None, None]:
        """Yield the entries of a table that gives codes to notes that are elsewhere."""

        def fits(names: Sequence[str]) -> bool:
            key = "join" if "join" in self.reading.columns else "id"
            return self._has_column(key, names) and self._has_column("codes", names)

        def implied(cells: Sequence[str]) -> Sequence[str] | None:
            return ("id", "codes") if len(cells) == 2 and self._holds_a_code(cells[1]) else None

        wanted = "an 'id' and a 'codes' column. Name them with `columns` (--column id=NAME)."
        return self._entries(ExpectedHeader(fits, wanted, implied))

    def _holds_a_code(self, cell: str) -> bool:
        assert self.resolver is not None
        return any(map(self.resolver.by_version, read_cell(cell, UNKNOWN_VERSION, self.resolver)))

    def _has_column(self, key: str, names: Sequence[str]) -> bool:
        """Look for a field's chosen header, then for its usual ones, as a second table may have."""
        chosen = self.reading.columns.get(key, ())
        return any(normalize_header(h) in names for h in chosen) or self._has_usual(key, names)

    def _has_usual(self, key: str, names: Sequence[str]) -> bool:
        if key == "codes":
            places = diagnosis_places(names, bool(self.reading.term_model))
            return bool(places or other_system_places(names))
        if has_usual_header(key, names, USUAL_HEADERS):
            return True
        # "Befund" alone is a heading in a note, and a header only beside another known one.
        known = sum(has_usual_header(field, names, ALL_HEADERS) for field in ALL_HEADERS)
        has_another = known > 1 or bool(self.reading.columns) or self._has_usual("codes", names)
        return has_another and has_usual_header(key, names, ALL_HEADERS)

    def _entries(self, header: ExpectedHeader) -> Generator[Entry, None, None]:
        names, where = None, ""
        self.placeholders.clear()
        if self.resolver:
            self.row_codes = RowCodes(self.reading, self.resolver)
            self.unread = UnreadColumns(self.resolver)

        # JSON records may leave keys out, so the same few sets of headers come in turn.
        @lru_cache(maxsize=64)
        def layout_of(names: tuple[str, ...]) -> Layout:
            layout = self._layout(names, where)
            self._record_columns(names, layout)
            return layout

        for row in read_rows(self.file, header, self.reading.dialect, self.info):
            if self._is_ruler(row):
                continue
            where = self.where(row.number)
            if row.names != names:
                layout = layout_of(names := row.names)
            yield self._entry(row, layout, where)

    def _is_ruler(self, row: Row) -> bool:
        """Return whether a row is the line of dashes that SQL clients draw under a header."""
        is_dashes = (isinstance(cell, str) and _DASHES.fullmatch(cell) for cell in row.cells)
        return bool(row.cells) and all(is_dashes)

    def _layout(self, names: Sequence[str], where: str) -> Layout:
        found, free = find_fields(names, self.reading, ALL_HEADERS, where)
        codes = code_columns(names, free, found, bool(self.reading.term_model))
        used = {place for key in found.keys() - {"group"} for place in found[key]}
        used |= {c.place for c in codes} | {q.place for c in codes for q in c.qualifiers}
        unread = [place for place in range(len(names)) if place not in used]
        return Layout(found, codes, visit_columns(free), unread)

    def _record_columns(self, names: Sequence[str], layout: Layout) -> None:
        places = {key: list(columns) for key, columns in layout.fields.items() if key != "codes"}
        for column in layout.codes:
            places.setdefault("codes", []).append(column.place)
            for qualifier in (q for q in column.qualifiers if q.kind != "remark"):
                key = (
                    "certainty" if qualifier.kind in ("ruled_out", "confirmed") else qualifier.kind
                )
                places.setdefault(key, []).append(qualifier.place)
        for key, columns in places.items():
            headers = dict.fromkeys((*self.columns.get(key, ()), *(names[p] for p in columns)))
            self.columns[key] = list(headers)[:1000]
        self.headers |= dict.fromkeys(names[:200] if len(self.headers) < 1000 else ())

    def _entry(self, row: Row, layout: Layout, where: str) -> Entry:
        cells = {
            key: "\n\n".join(filter(None, [self._field(row.cells[p], key, where) for p in places]))
            for key, places in layout.fields.items()
            if key in _PLAIN_FIELDS
        }
        if (split := cells.get("split", "").lower()) and split not in SPLIT_NAMES:
            raise InputError(
                f"{where}: the split must be train, dev or test. Mend it, or rename the column if "
                "it is something else."
            )
        return Entry(
            number=row.number,
            id=cells.get("id"),
            text=cells.get("text"),
            codes=self._codes(row, layout, where) if self.resolver and layout.codes else None,
            patient_id=cells.get("patient_id"),
            split=SPLIT_NAMES.get(split),
            language=cells.get("language", "").lower() or None,
            join=cells.get("join"),
            group=cells.get("group"),
            visit=None if cells.get("id") else _visit(row, layout),
        )

    def _field(self, cell: object, key: str, where: str) -> str:
        text = cell_text(cell, key, where)
        if is_placeholder(text):
            self.placeholders[key] += 1
            return ""
        if key != "text" and len(text) > limits.LONGEST_ID:
            raise InputError(
                f"{where}: '{key}' has over {limits.LONGEST_ID:,} characters, which is the limit. "
                f"Name another column with `columns` (--column {key}=NAME)."
            )
        return text

    def _codes(self, row: Row, layout: Layout, where: str) -> tuple[Code, ...]:
        assert self.row_codes is not None
        assert self.unread is not None
        codes = self.row_codes.read(row, layout.codes, where)
        self.unread.look_at(row, layout.unread, codes)
        return codes


def _visit(row: Row, layout: Layout) -> str | None:
    """Return a row's visit columns as one key, or None if the row has several diagnoses."""
    for column in layout.codes:
        cell = row.cells[column.place]
        is_list = isinstance(cell, list) or (isinstance(cell, str) and _SEVERAL_CODES.search(cell))
        if column.slot[1] or (is_list and not column.may_be_titles):
            return None
    cells = [str(row.cells[place] or "").strip()[:100] for place in layout.visit]
    return "\0".join(cells) if layout.codes else None
