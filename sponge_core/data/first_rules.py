"""Reading a table by the first reading rules, for the studies that began with them.

Nothing here may change what a file gives. Today's rules are in `entries.py`.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from sponge_core.codes.first_cells import BLANKS, parse_codes
from sponge_core.codes.parsing import FREE_TEXT, UNKNOWN_VERSION, Code, icd_version
from sponge_core.codes.resolver import Resolver
from sponge_core.data.code_columns import CodeColumn, phrase_places
from sponge_core.data.columns import USUAL_HEADERS, find_fields, has_usual_header
from sponge_core.data.entries import EntryReader, Layout
from sponge_core.data.free_text import phrase_pieces
from sponge_core.data.limits import distinct_codes
from sponge_core.data.read_options import ReadOptions
from sponge_core.errors import InputError
from sponge_core.tables.files import InputFile
from sponge_core.tables.rows import Number, Row, cell_text, normalize_headers

_NO_VALUE = ("NULL", "\\N", "NaN", "nan", "NA", "N/A", "#N/A", "None", "null")
_CODES_HEADER = re.compile(
    r"(?:primary|principal|main|secondary|other)?"
    r"(?P<stem>code|(?:icd|cie|cim|mkb|мкб)(?P<version>9|10)?(?:cm|gm)?(?:code|dx)?"
    r"|(?:dx|diag|diagnosis)code|ccsr|(?P<vague>dx|diag|diagnos[ie]s|diagnose|label))s?"
    r"(?P<number>\d{1,3})?"
)
_DOTTED = re.compile(r"[^\W\d_]\d\d\.\d")


class FirstEntryReader(EntryReader):
    """Reads a table's rows with the headers, blanks and codes that the first rules knew."""

    def __init__(self, file: InputFile, reading: ReadOptions, resolver: Resolver | None) -> None:
        super().__init__(file, reading, resolver)
        self._codes_in = lru_cache(maxsize=50_000)(self._parse_cell)

    def _holds_a_code(self, cell: str) -> bool:
        assert self.resolver is not None
        return any(map(self.resolver.by_version, self._codes_in(cell, UNKNOWN_VERSION)))

    def _has_usual(self, key: str, names: Sequence[str]) -> bool:
        if key == "codes":
            return bool(self._diagnosis_places(names))
        return has_usual_header(key, names, USUAL_HEADERS)

    def _is_ruler(self, row: Row) -> bool:
        return False

    def _layout(self, names: Sequence[str], where: str) -> Layout:
        fields, free = find_fields(names, self.reading, USUAL_HEADERS, where)
        headers, columns = normalize_headers(names), []
        for place in dict.fromkeys(fields.get("codes") or self._diagnosis_places(free)):
            match = None if "icd1" in headers else _CODES_HEADER.fullmatch(headers[place])
            columns.append(CodeColumn(place, int(match["version"] or 0) if match else 0))
        return Layout(fields, columns)

    def _diagnosis_places(self, names: Sequence[str]) -> list[int]:
        matches = {p: m for p, name in enumerate(names) if (m := _CODES_HEADER.fullmatch(name))}
        numbered = {m["stem"] for m in matches.values() if m["number"]} & {"dx", "diag"}
        sure = [p for p, m in matches.items() if not m["vague"] or m["stem"] in numbered]
        places = [names.index("codes")] if "codes" in names else sure or list(matches)
        return sorted({*places, *(phrase_places(names) if self.reading.term_model else ())})

    def _field(self, cell: object, key: str, where: str) -> str:
        text = cell_text(cell, key, where)
        return "" if key == "patient_id" and text in _NO_VALUE else text

    def _codes(self, row: Row, layout: Layout, where: str) -> tuple[Code, ...]:
        assert self.resolver is not None
        places = layout.fields.get("icd_version", ())
        stated = "\n\n".join(cell_text(row.cells[p], "icd_version", where) for p in places).strip()
        is_blank = stated in ("", *_NO_VALUE)
        row_version = self.reading.icd_version if is_blank else icd_version(stated)
        if row_version is None:
            raise InputError(f"{where}: icd_version must be 9, 10 or blank.")
        codes: list[Code] = []
        for column in layout.codes:
            cell, version = row.cells[column.place], row_version or column.version
            for item in cell if isinstance(cell, list) else [cell]:
                item = item.get("code", item) if isinstance(item, dict) else item
                may_be_icd9_number = isinstance(item, Number) and version != 10
                if may_be_icd9_number and _has_lost_a_zero(str(item), self.resolver):
                    raise InputError(
                        f"{where}: a code is stored as a number, and may be an ICD-9 code that has "
                        "lost a leading zero. Store the column as text."
                    )
                codes += self._codes_in(cell_text(item, "codes", where), version)
        return distinct_codes(codes, where)

    def _parse_cell(self, cell: str, version: int) -> tuple[Code, ...]:
        assert self.resolver is not None
        if self.reading.term_model:
            return tuple(_phrases_in(cell, version, self.resolver))
        return tuple(parse_codes(cell, version, self.resolver.is_known))


def _has_lost_a_zero(number: str, resolver: Resolver) -> bool:
    padded = (resolver.scheme.in_icd9(zeros + number) for zeros in ("0", "00"))
    return not resolver.is_known(number) and any(m and m.way == "exact" for m in padded)


def _phrases_in(cell: str, version: int, resolver: Resolver) -> Iterator[Code]:
    for piece in phrase_pieces(cell):
        codes = list(parse_codes(piece, version, resolver.is_known))
        words = re.findall(r"[^\s,]+", piece)
        no_words = all(resolver.is_known(w) or re.search(r"\d\d", w) or len(w) == 1 for w in words)
        resolvable = codes and all(map(resolver.by_version, codes))
        if resolver.is_known(piece) or _DOTTED.match(piece) or (no_words and resolvable):
            yield from codes
        elif piece.upper() not in BLANKS and any(map(str.isalnum, piece)):
            yield Code(piece, FREE_TEXT)
