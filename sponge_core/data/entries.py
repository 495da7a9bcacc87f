"""Reading a table of notes or diagnoses: which column holds what, and what each row says."""

import re
import unicodedata
from collections.abc import Generator, Mapping, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from sponge_core.codes.parsing import UNKNOWN_VERSION, Code, icd_version, parse_codes
from sponge_core.codes.resolver import Resolver
from sponge_core.data.free_text import phrases_in
from sponge_core.data.read_options import ReadOptions
from sponge_core.errors import InputError
from sponge_core.split_names import SPLIT_NAMES, Split
from sponge_core.tables.files import InputFile
from sponge_core.tables.reader import read_rows
from sponge_core.tables.rows import (
    ExpectedHeader,
    Number,
    Row,
    TableInfo,
    normalize_header,
    normalize_headers,
)

LONGEST_NOTE = 1_000_000
MOST_CODES = 1_000

_NO_VALUE = ("NULL", "\\N", "NaN", "nan", "NA", "N/A", "#N/A", "None", "null")
# Each field's usual headers, in groups. An earlier group wins, and two in one group are ambiguous.
_HEADERS = {
    "id": ("id", "noteid documentid docid reportid", "filename file articleid caseid recordid"),
    "patient_id": (
        "patientid",
        "subjectid personid patid mrn patientnumber",
        "patient subject pid",
    ),
    "text": (
        "text",
        "notetext documenttext reporttext clinicalnote clinicaltext fulltext texto testo текст",
        "note notes report narrative dischargesummary",
    ),
    "split": ("split", "fold subset"),
    "language": ("language", "lang"),
    "icd_version": ("icdversion", "codeversion"),
}
_CODES_HEADER = re.compile(
    r"(?:primary|principal|main|secondary|other)?"
    r"(?P<stem>code|(?:icd|cie|cim|mkb|мкб)(?P<version>9|10)?(?:cm|gm)?(?:code|dx)?"
    r"|(?:dx|diag|diagnosis)code|ccsr|(?P<vague>dx|diag|diagnos[ie]s|diagnose|label))s?"
    r"(?P<number>\d{1,3})?"
)
_PHRASES_HEADER = re.compile(
    r"(?:term|phrase|(?:primary|principal|main|secondary|other)?(?:dx|diag|diagnos[ie]s|diagnose)"
    r"(?:text|term|freetext)?)s?\d{0,3}"
)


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

    @property
    def join_key(self) -> str:
        """The value that joins a note to its rows in a table of diagnoses."""
        return (self.id if self.join is None else self.join) or ""


class EntryReader:
    """Reads one table's rows as entries. Without a `resolver` it reads no codes."""

    def __init__(self, file: InputFile, reading: ReadOptions, resolver: Resolver | None) -> None:
        self.file, self.reading, self.resolver = file, reading, resolver
        self.info = TableInfo()
        self.headers: dict[str, None] = {}
        self.columns: dict[str, list[str]] = {}
        """The headers that were taken for each field."""
        # The same few thousand cells of codes come again and again, and so share their objects.
        self._codes_in = lru_cache(maxsize=50_000)(self._parse_cell)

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
            codes = self._codes_in(cells[1], UNKNOWN_VERSION) if len(cells) == 2 else ()
            is_row = self.resolver and any(map(self.resolver.by_version, codes))
            return ("id", "codes") if is_row else None

        wanted = "an 'id' and a 'codes' column. Name them with `columns` (--column id=NAME)."
        return self._entries(ExpectedHeader(fits, wanted, implied))

    def _has_column(self, key: str, names: Sequence[str]) -> bool:
        """Look for a field's chosen header, then for its usual ones, as a second table may have."""
        if any(normalize_header(header) in names for header in self.reading.columns.get(key, ())):
            return True
        if key == "codes":
            return bool(_diagnosis_columns(names, self.reading))
        return any(name in group.split() for group in _HEADERS.get(key, ()) for name in names)

    def _entries(self, header: ExpectedHeader) -> Generator[Entry, None, None]:
        names = None
        for row in read_rows(self.file, header, self.reading.dialect, self.info):
            if row.names != names:
                names = row.names
                places = _find_columns(names, self.reading, self.where(row.number))
                code_columns = _code_versions(names, places.get("codes", ()))
                self.columns |= {key: [names[place] for place in places[key]] for key in places}
                self.headers |= dict.fromkeys(names[:200] if len(self.headers) < 1000 else ())
            yield self._entry(row, places, code_columns)

    def _entry(
        self, row: Row, places: Mapping[str, Sequence[int]], code_columns: Mapping[int, int]
    ) -> Entry:
        where = self.where(row.number)
        cells = {
            key: "\n\n".join(filter(None, (_cell_text(row.cells[p], key, where) for p in columns)))
            for key, columns in places.items()
            if key != "codes"
        }
        if (split := cells.get("split", "").lower()) and split not in SPLIT_NAMES:
            raise InputError(
                f"{where}: the split must be train, dev or test. Mend it, or rename the column if "
                "it is something else."
            )
        patient = cells.get("patient_id")
        return Entry(
            number=row.number,
            id=cells.get("id"),
            text=normalize_note(cells["text"], where) if "text" in cells else None,
            codes=self._codes(row, code_columns, cells.get("icd_version", ""), where),
            patient_id="" if patient in _NO_VALUE else patient,
            split=SPLIT_NAMES.get(split),
            language=cells.get("language", "").lower() or None,
            join=cells.get("join"),
            group=cells.get("group"),
        )

    def _codes(
        self, row: Row, code_columns: Mapping[int, int], version_cell: str, where: str
    ) -> tuple[Code, ...] | None:
        if self.resolver is None or not code_columns:
            return None
        is_blank = version_cell in ("", *_NO_VALUE)
        row_version = self.reading.icd_version if is_blank else icd_version(version_cell)
        if row_version is None:
            raise InputError(f"{where}: icd_version must be 9, 10 or blank.")
        codes: list[Code] = []
        for place, column_version in code_columns.items():
            cell, version = row.cells[place], row_version or column_version
            for item in cell if isinstance(cell, list) else [cell]:
                item = item.get("code", item) if isinstance(item, dict) else item
                may_be_icd9_number = isinstance(item, Number) and version != 10
                if may_be_icd9_number and self.resolver.has_lost_a_zero(str(item)):
                    raise InputError(
                        f"{where}: a code is stored as a number, and may be an ICD-9 code that has "
                        "lost a leading zero. Store the column as text."
                    )
                codes += self._codes_in(_cell_text(item, "codes", where), version)
        return distinct_codes(codes, where)

    def _parse_cell(self, cell: str, version: int) -> tuple[Code, ...]:
        assert self.resolver is not None
        if self.reading.term_model:
            return tuple(phrases_in(cell, version, self.resolver))
        return tuple(parse_codes(cell, version, self.resolver.is_known))


def normalize_note(text: str, where: str) -> str:
    """Return a note's text stripped, in NFC and with LF line ends. Refuse one that is too long."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if len(text := unicodedata.normalize("NFC", text.strip())) > LONGEST_NOTE:
        raise InputError(
            f"{where}: the text has over {LONGEST_NOTE:,} characters, which is the limit. "
            "Shorten it."
        )
    return text


def distinct_codes(codes: Sequence[Code], where: str) -> tuple[Code, ...]:
    """Return a note's codes without repeats. Refuse a note that has too many."""
    if len(distinct := tuple(dict.fromkeys(codes))) > MOST_CODES:
        raise InputError(
            f"{where}: a note has over {MOST_CODES:,} codes, which is the limit. Check that they "
            "are codes."
        )
    return distinct


def _cell_text(cell: object, key: str, where: str) -> str:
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


def _find_columns(names: Sequence[str], reading: ReadOptions, where: str) -> dict[str, list[int]]:
    """Return the places of each field's columns: those that the user chose, or else the usual."""
    places = {
        key: [place for header in headers for place in _places_of(header, names)]
        for key, headers in reading.columns.items()
    }
    taken = {place for key in (*_HEADERS, "codes") for place in places.get(key, ())}
    free = ["" if place in taken else name for place, name in enumerate(normalize_headers(names))]
    for key, groups in _HEADERS.items():
        if not places.get(key):
            by_group = ([p for p, name in enumerate(free) if name in g.split()] for g in groups)
            places[key] = next(filter(None, by_group), [])
            if len(places[key]) > 1:
                raise _ambiguous(where, key, names[places[key][0]], names[places[key][1]])
    places["codes"] = places.get("codes") or _diagnosis_columns(free, reading)
    if free.count("codes") > 1 and "codes" not in reading.columns:
        raise _ambiguous(where, "codes", "codes", "codes")
    return {key: columns for key, columns in places.items() if columns}


def _places_of(header: str, names: Sequence[str]) -> list[int]:
    """Return the columns with exactly this header, or else those that normalize to the same."""
    exact = [place for place, name in enumerate(names) if name == header]
    normalized = enumerate(normalize_headers(names))
    return exact or [place for place, name in normalized if name == normalize_header(header)]


def _diagnosis_columns(names: Sequence[str], reading: ReadOptions) -> list[int]:
    """Return the columns of codes and, with a term model, those of diagnoses in words too."""
    matches = {p: match for p, name in enumerate(names) if (match := _CODES_HEADER.fullmatch(name))}
    numbered = {match["stem"] for match in matches.values() if match["number"]} & {"dx", "diag"}
    # A vague header such as `diagnosis` often holds a title, so it counts only if no other does.
    sure = [p for p, match in matches.items() if not match["vague"] or match["stem"] in numbered]
    places = [names.index("codes")] if "codes" in names else sure or list(matches)
    if reading.term_model:
        places += [place for place, name in enumerate(names) if _PHRASES_HEADER.fullmatch(name)]
    return sorted(set(places))


def _code_versions(names: Sequence[str], places: Sequence[int]) -> dict[int, int]:
    """Return the ICD version that the header of each column of codes names, by its place."""
    headers, versions = normalize_headers(names), dict.fromkeys(places, UNKNOWN_VERSION)
    # In icd1, icd2, … the ninth and the tenth column name no version.
    for place in () if "icd1" in headers else places:
        if (match := _CODES_HEADER.fullmatch(headers[place])) and match["version"]:
            versions[place] = int(match["version"])
    return versions


def _ambiguous(where: str, key: str, first: str, second: str) -> InputError:
    both = f"two columns are called '{first}'" if first == second else f"'{first}' and '{second}'"
    fix = "Rename one" if first == second else f"Choose with `columns` (--column {key}={first})"
    return InputError(f"{where}: {both}, and either could be the '{key}'. {fix}.")
