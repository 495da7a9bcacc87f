"""What the cells of each row mean."""

import re
import unicodedata
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import NamedTuple

from sponge_core.codes.parsing import UNKNOWN_VERSION, Code, icd_version, parse_codes
from sponge_core.codes.phrases import phrases_in
from sponge_core.codes.resolver import Resolver
from sponge_core.data.columns import Layout, has_column
from sponge_core.data.read_options import ReadOptions
from sponge_core.errors import InputError
from sponge_core.split_names import SPLIT_NAMES, Split
from sponge_core.tables.files import InputFile
from sponge_core.tables.limits import LONGEST_NOTE, MOST_CODES
from sponge_core.tables.reader import read_rows
from sponge_core.tables.rows import ExpectedHeader, Number, Row, TableInfo

_NO_VALUE = ("NULL", "\\N", "NaN", "nan", "NA", "N/A", "#N/A", "None", "null")


class Entry(NamedTuple):
    """One row. A field is None when the table has no such column."""

    number: int
    id: str | None = None
    text: str | None = None
    codes: tuple[Code, ...] | None = None
    patient_id: str | None = None
    split: Split | None = None
    language: str | None = None
    join: str | None = None
    group: str | None = None
    """The value of a further column that the caller asked for."""


@dataclass
class EntryReader:
    """Reads one table, and remembers how."""

    file: InputFile
    reading: ReadOptions
    resolver: Resolver | None
    """None if the codes are not wanted."""
    facts: TableInfo = field(default_factory=TableInfo)
    columns: dict[str, list[str]] = field(default_factory=dict)
    headers: dict[str, None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # The same few thousand cells of codes come again and again, and so share their objects.
        self._codes_in = lru_cache(maxsize=50_000)(self._read_cell)

    @property
    def _in_words(self) -> bool:
        return self.reading.term_model is not None

    def where(self, number: int) -> str:
        return f"{self.file}, {self.facts.unit} {number}"

    def notes(self) -> Generator[Entry, None, None]:
        wanted = (
            "a 'text' column. Name the column of the notes with `columns` (--column text=NAME)."
        )
        return self._entries(
            ExpectedHeader(partial(has_column, "text", overrides=self.reading.columns), wanted)
        )

    def diagnoses(self) -> Generator[Entry, None, None]:
        """Of a table that gives codes to notes that are elsewhere."""
        columns = self.reading.columns

        def fits(names: Sequence[str]) -> bool:
            keyed = has_column("join" if "join" in columns else "id", names, columns)
            return keyed and has_column("codes", names, columns, self._in_words)

        def implied(cells: Sequence[str]) -> Sequence[str] | None:
            codes = self._codes_in(cells[1], UNKNOWN_VERSION) if len(cells) == 2 else ()
            is_row = self.resolver and any(map(self.resolver.readings, codes))
            return ("id", "codes") if is_row else None

        wanted = "an 'id' and a 'codes' column. Name them with `columns` (--column id=NAME)."
        return self._entries(ExpectedHeader(fits, wanted, implied))

    def _entries(self, header: ExpectedHeader) -> Generator[Entry, None, None]:
        names, layout = None, None
        for row in read_rows(self.file, header, self.reading.dialect, self.facts):
            if layout is None or row.names != names:
                names = row.names
                layout = Layout.of(
                    names, self.reading.columns, self.where(row.number), self._in_words
                )
                self.columns |= layout.described(names)
                self.headers |= dict.fromkeys(names[:200] if len(self.headers) < 1000 else ())
            yield self._entry(row, layout)

    def _entry(self, row: Row, layout: Layout) -> Entry:
        cells = {
            key: "\n\n".join(filter(None, (self._text(row, key, row.cells[p]) for p in places)))
            for key, places in layout.places.items()
            if key != "codes"
        }
        if (text := cells.get("text")) is not None:
            text = note_text(text, self.where(row.number))
        if (split := cells.get("split", "").lower()) and split not in SPLIT_NAMES:
            raise InputError(
                f"{self.where(row.number)}: the split must be train, dev or test. Mend it, or "
                "rename the column if it is something else."
            )
        patient = cells.get("patient_id")
        return Entry(
            number=row.number,
            id=cells.get("id"),
            text=text,
            codes=self._codes(row, layout, cells.get("icd_version", "")),
            patient_id="" if patient in _NO_VALUE else patient,
            split=SPLIT_NAMES.get(split),
            language=cells.get("language", "").lower() or None,
            join=cells.get("join"),
            group=cells.get("group"),
        )

    def _text(self, row: Row, key: str, cell: object) -> str:
        if cell is None:
            return ""
        if not isinstance(cell, str):
            raise InputError(
                f"{self.where(row.number)}: '{key}' must be text. Name another column with "
                f"`columns` (--column {key}=NAME), or set `encoding` if it is bytes."
            )
        if not cell.isascii():
            # JSON can spell half a surrogate pair, which no tokenizer or UTF-8 writer accepts.
            cell = cell.encode("utf-8", "replace").decode()
        cell = cell.strip()
        # An export for Excel writes ="007" to keep the zeros.
        guarded = key != "text" and cell[:2] == '="' and re.fullmatch(r'="([^"]*)"', cell)
        return guarded[1] if guarded else str(cell)

    def _codes(self, row: Row, layout: Layout, said: str) -> tuple[Code, ...] | None:
        if self.resolver is None or "codes" not in layout.places:
            return None
        version = self.reading.icd_version if said in ("", *_NO_VALUE) else icd_version(said)
        if version is None:
            raise InputError(f"{self.where(row.number)}: icd_version must be 9, 10 or blank.")
        codes: list[Code] = []
        for place, named in zip(layout.places["codes"], layout.code_versions, strict=True):
            cell, own = row.cells[place], version or named
            for item in cell if isinstance(cell, list) else [cell]:
                item = item.get("code", item) if isinstance(item, dict) else item
                if isinstance(item, Number) and own != 10 and self.resolver.has_lost_a_zero(item):
                    raise InputError(
                        f"{self.where(row.number)}: a code is stored as a number, and may be an "
                        "ICD-9 code that has lost a leading zero. Store the column as text."
                    )
                codes += self._codes_in(self._text(row, "codes", item), own)
        return few_enough(codes, self.where(row.number))

    def _read_cell(self, cell: str, version: int) -> tuple[Code, ...]:
        assert self.resolver is not None
        if self._in_words:
            return tuple(phrases_in(cell, version, self.resolver))
        return tuple(parse_codes(cell, version, self.resolver.is_own))


def note_text(text: str, where: str) -> str:
    """In one form, whichever system wrote it."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if len(text := unicodedata.normalize("NFC", text.strip())) > LONGEST_NOTE:
        raise InputError(
            f"{where}: the text has over {LONGEST_NOTE:,} characters, which is the limit. "
            "Shorten it."
        )
    return text


def few_enough(codes: Sequence[Code], where: str) -> tuple[Code, ...]:
    if len(distinct := tuple(dict.fromkeys(codes))) > MOST_CODES:
        raise InputError(
            f"{where}: a note has over {MOST_CODES:,} codes, which is the limit. Check that they "
            "are codes."
        )
    return distinct
