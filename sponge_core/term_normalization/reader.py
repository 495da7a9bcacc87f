"""Files of terms: a table of any kind that notes may come in, or a list."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

from sponge_core.errors import InputError, suggestion
from sponge_core.split_names import SPLIT_NAMES, Split
from sponge_core.tables.files import InputFile
from sponge_core.tables.reader import TABLE_SUFFIXES, read_rows
from sponge_core.tables.rows import (
    TITLE_ROWS,
    Dialect,
    ExpectedHeader,
    Row,
    TableInfo,
    normalize_header,
    normalize_headers,
)
from sponge_core.tables.text import read_lines, require_encoding

LONGEST_TERM = 1000

# Of each, the first name that a table has counts.
_NAMES = {
    "term": "term terms phrase mention verbatim reportedterm text diagnosistext diagnosis",
    "code": "code codes concept ptcode lltcode icd10 icd10cm icdcode category ccsr label",
    "id": "id termid",
    "split": "split",
}
_NOT_A_LIST = re.compile(rb"PK\x03\x04|PAR1|%PDF|\xd0\xcf\x11\xe0|(\xef\xbb\xbf)?\s*[{\[]\s*[{\"]")


class TermRow(NamedTuple):
    number: int
    term: str
    code: str = ""
    id: str = ""
    split: Split | None = None


@dataclass(frozen=True)
class TermReadOptions:
    """What a user may say of a file of terms, as of one of notes."""

    columns: Mapping[str, str] = field(default_factory=dict)
    dialect: Dialect = field(default_factory=Dialect)

    @classmethod
    def of(cls, columns: Mapping[str, Any] | None = None, **dialect: Any) -> Self:
        known = ("encoding", "separator", "quotes", "sheet")
        for key in sorted(dialect.keys() - set(known)):
            raise InputError(f"There is no setting '{key}'.{suggestion(key, known)}")
        given = {key: [h] if isinstance(h, str) else h for key, h in (columns or {}).items()}
        for key, headers in given.items():
            if key not in _NAMES or len(headers) != 1:
                raise InputError(
                    f"`columns` (--column) has '{key}'. Give one header each for any of: "
                    f"{', '.join(_NAMES)}."
                )
        if dialect.get("encoding"):
            require_encoding(dialect["encoding"])
        own = Dialect(**{key: value for key, value in dialect.items() if value is not None})
        return cls({key: headers[0] for key, headers in given.items()}, own)

    def place(self, key: str, names: Sequence[str]) -> int | None:
        """`names` are plain."""
        wanted = (
            [normalize_header(self.columns[key])] if key in self.columns else _NAMES[key].split()
        )
        return next((names.index(name) for name in wanted if name in names), None)


def read_terms(path: Path, reading: TermReadOptions, coded: bool = False) -> list[TermRow]:
    """Without `coded`, a file that has one term a line will do, and a blank line is a row."""
    file = InputFile.at(path)
    rows = (None if coded else _listed(file, reading)) or list(_tabled(file, reading, coded))
    if not rows:
        raise InputError(f"{file}: it has no terms. Add a row for each.")
    for row in rows:
        if len(row.term) > LONGEST_TERM:
            raise InputError(
                f"{file}, row {row.number}: the term has over {LONGEST_TERM:,} characters, which "
                "is the limit. For whole notes, use `sponge predict`."
            )
    return rows


def _listed(file: InputFile, reading: TermReadOptions) -> list[TermRow]:
    """Nothing, if it is a table with several columns or with quoted cells."""
    with file.open() as stream:
        if _NOT_A_LIST.match(stream.peek(64)) or reading.dialect.separator:
            return []
    lines = [
        line.strip(" \r\n") for line in read_lines(file, reading.dialect.encoding, TableInfo())
    ]
    while lines and not lines[-1]:
        lines.pop()
    # Under a title, only the plainest header counts: "diagnosis" may be a term of a list.
    plain = normalize_header(reading.columns.get("term", "term"))
    heads = (re.split(r"[,;\t|]", line)[0] for line in lines[:TITLE_ROWS])
    above = next((n for n, cell in enumerate(heads) if normalize_header(cell) == plain), 0)
    first, *rest = lines[above:] or [""]
    cells, named = re.split(r"[,;\t|]", first), file.suffix in TABLE_SUFFIXES
    headed = reading.place("term", normalize_headers(cells)) is not None
    if (headed and cells[1:]) or "\t" in first or (reading.columns and not headed):
        return []
    if named and not headed and any(re.search(r"[,;\t|]", _unquoted(line, "")) for line in lines):
        return []
    if named and any(line.count('"') % 2 and line[0] == '"' for line in lines):
        return []
    own = enumerate(rest if headed else lines, start=1 + above + headed)
    return [TermRow(number, _unquoted(line) if named else line) for number, line in own]


def _unquoted(line: str, instead: str | None = None) -> str:
    """A spreadsheet quotes a cell that has a comma, even when it is a row's only one."""
    if not (found := re.fullmatch(r'"((?:[^"]|"")*)"', line)):
        return line
    return found[1].replace('""', '"').strip() if instead is None else instead


def _tabled(file: InputFile, reading: TermReadOptions, coded: bool) -> Iterator[TermRow]:
    needed = ["term", *["code"] * coded, *reading.columns]
    wanted = " and ".join(f"'{reading.columns.get(key, key)}'" for key in dict.fromkeys(needed))
    header = ExpectedHeader(
        lambda names: all(reading.place(key, names) is not None for key in needed),
        f"{wanted}. Name the columns with `columns` (--column term=NAME).",
    )
    for row in read_rows(file, header, reading.dialect):
        cells = {key: _cell(file, row, key, reading) for key in _NAMES}
        split = cells.pop("split").lower() if coded else ""
        if split and split not in SPLIT_NAMES:
            raise InputError(f"{file}, row {row.number}: the split must be train, dev or test.")
        yield TermRow(row.number, cells["term"], cells["code"], cells["id"], SPLIT_NAMES.get(split))


def _cell(file: InputFile, row: Row, key: str, reading: TermReadOptions) -> str:
    place = reading.place(key, normalize_headers(row.names))
    cell = None if place is None else row.cells[place]
    if not isinstance(cell, str | None):
        raise InputError(
            f"{file}, row {row.number}: '{key}' must be text. Give each {key} a row of its own."
        )
    return (cell or "").encode("utf-8", "replace").decode().strip()
