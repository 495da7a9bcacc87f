"""Reading terms from a table or a plain list, and examples: terms with their right concepts."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from sponge_core.errors import InputError, suggestion
from sponge_core.split_names import SPLIT_NAMES, Split
from sponge_core.tables.files import InputFile, read_lines, require_encoding
from sponge_core.tables.reader import TABLE_SUFFIXES, read_rows
from sponge_core.tables.rows import (
    TITLE_ROWS,
    Dialect,
    ExpectedHeader,
    TableInfo,
    normalize_header,
    normalize_headers,
)
from sponge_core.term_normalization.ontology import Concepts, Term
from sponge_core.term_normalization.spelling import fold_spelling

_LONGEST_TERM = 1000
_MOST_CODES_LISTED = 10
# The headers that each column may have, in order of preference.
_HEADERS = {
    "term": "term terms phrase mention verbatim reportedterm text diagnosistext diagnosis",
    "code": "code codes concept ptcode lltcode icd10 icd10cm icdcode category ccsr label",
    "id": "id termid",
    "split": "split",
}
_SEPARATOR = re.compile(r"[,;\t|]")
_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*)"')
# The first bytes of zip, Parquet, PDF, old Office and JSON files.
_NOT_A_LIST = re.compile(rb"PK\x03\x04|PAR1|%PDF|\xd0\xcf\x11\xe0|(\xef\xbb\xbf)?\s*[{\[]\s*[{\"]")

TrainTestSplits = Sequence[tuple[Sequence[Term], Sequence[Term]]]


class TermRow(NamedTuple):
    """One row of a file of terms. `number` is its place in the file, for messages."""

    number: int
    term: str
    code: str = ""
    id: str = ""
    split: Split | None = None


@dataclass(frozen=True)
class TermReadOptions:
    """How to read a file of terms: the user's names for its columns, and the table's `Dialect`."""

    columns: Mapping[str, str] = field(default_factory=dict)
    dialect: Dialect = field(default_factory=Dialect)

    @classmethod
    def of(cls, columns: Mapping[str, Any] | None = None, **dialect: Any) -> Self:
        """Validate the `**reading` arguments of a public function. None means the default."""
        known = ("encoding", "separator", "quotes", "sheet")
        if unknown := sorted(dialect.keys() - set(known)):
            raise InputError(f"There is no setting '{unknown[0]}'.{suggestion(unknown[0], known)}")
        headers = {key: [h] if isinstance(h, str) else h for key, h in (columns or {}).items()}
        for key in headers:
            if key not in _HEADERS or len(headers[key]) != 1:
                raise InputError(
                    f"`columns` (--column) has '{key}'. Give one header each for any of: "
                    f"{', '.join(_HEADERS)}."
                )
        if dialect.get("encoding"):
            require_encoding(dialect["encoding"])
        dialect = {key: value for key, value in dialect.items() if value is not None}
        return cls({key: names[0] for key, names in headers.items()}, Dialect(**dialect))

    def find_column(self, key: str, headers: Sequence[str]) -> int | None:
        """Return the position of the column `key` among a table's normalized `headers`."""
        chosen = self.columns.get(key)
        wanted = _HEADERS[key].split() if chosen is None else [normalize_header(chosen)]
        return next((headers.index(name) for name in wanted if name in headers), None)


@dataclass(frozen=True, repr=False)
class Examples:
    """Terms labelled with their right concepts, each with its split if the file gives one."""

    terms: list[Term] = field(default_factory=list)
    splits: list[Split | None] = field(default_factory=list)
    lacking: dict[str, int] = field(default_factory=dict)
    """For each code that the ontology lacks, the number of rows that were left out."""

    @classmethod
    def read(cls, path: Path, options: TermReadOptions, concepts: Concepts) -> Self:
        """Read a table of terms and codes, and warn of the rows that cannot be used."""
        rows = read_terms(path, options, coded=True)
        pairs = [(r, concepts.row_of(r.code)) for r in rows if fold_spelling(r.term) and r.code]
        lacking = dict(Counter(row.code for row, concept in pairs if concept is None).most_common())
        codes = ", ".join(repr(code[:20]) for code in list(lacking)[:_MOST_CODES_LISTED])
        if len(lacking) > _MOST_CODES_LISTED:
            codes += f" and {len(lacking) - _MOST_CODES_LISTED} more"
        if not (kept := [(row, concept) for row, concept in pairs if concept is not None]):
            raise InputError(
                f"{path}: no row has a term and a code of the ontology"
                f"{f'. It has {codes}' if lacking else ''}. Check --ontology and --level."
            )
        warn = logging.getLogger("sponge").warning
        if blank := len(rows) - len(pairs):
            warn("%s: rows with no term or no code, left out: %d.", path, blank)
        if unknown := len(pairs) - len(kept):
            warn("%s: rows whose code the ontology lacks, left out: %d (%s).", path, unknown, codes)
        terms = [Term(concept, row.term) for row, concept in kept]
        return cls(terms, [row.split for row, _ in kept], lacking)

    def in_splits(self, *wanted: Split | None) -> list[Term]:
        """Return the terms of these splits. None selects the rows that name no split."""
        return [t for t, split in zip(self.terms, self.splits, strict=True) if split in wanted]

    def random_splits(self, seed: int) -> TrainTestSplits:
        """Split at random as the paper does: three times, 60% to train and 40% to test."""
        if (count := len(self.terms)) < 5:
            raise InputError(f"There are {count} examples. Random splits need 5 or more.")
        random, cut = np.random.default_rng(seed), round(0.6 * count)
        orders = ([self.terms[n] for n in random.permutation(count)] for _ in range(3))
        return [(order[:cut], order[cut:]) for order in orders]


def read_terms(path: Path, options: TermReadOptions, coded: bool = False) -> list[TermRow]:
    """Read a table of terms or, unless `coded`, a list with one term (or a blank) on each line."""
    file = InputFile.at(path)
    rows = (None if coded else _read_list(file, options)) or list(_read_table(file, options, coded))
    if not rows:
        raise InputError(f"{file}: it has no terms. Add a row for each.")
    for row in rows:
        if len(row.term) > _LONGEST_TERM:
            raise InputError(
                f"{file}, row {row.number}: the term has over {_LONGEST_TERM:,} characters, which "
                "is the limit. For whole notes, use `sponge predict`."
            )
    return rows


def _read_list(file: InputFile, options: TermReadOptions) -> list[TermRow]:
    """Read one term from each line. Return no rows if the file must be parsed as a table."""
    with file.open() as stream:
        if _NOT_A_LIST.match(stream.peek(64)) or options.dialect.separator:
            return []
    raw_lines = read_lines(file, options.dialect.encoding, TableInfo())
    lines = [line.strip(" \r\n") for line in raw_lines]
    while lines and not lines[-1]:
        lines.pop()
    # Below a title, only the plainest header counts, since "diagnosis" may be a term of a list.
    header = normalize_header(options.columns.get("term", "term"))
    first_cells = [normalize_header(_SEPARATOR.split(line)[0]) for line in lines[:TITLE_ROWS]]
    title_lines = first_cells.index(header) if header in first_cells else 0
    first, *rest = lines[title_lines:] or [""]
    cells = _SEPARATOR.split(first)
    has_header = options.find_column("term", normalize_headers(cells)) is not None
    if (has_header and cells[1:]) or "\t" in first or (options.columns and not has_header):
        return []
    terms = rest if has_header else lines
    if file.suffix in TABLE_SUFFIXES:
        # A spreadsheet quotes a cell that has a comma, even when it is a row's only cell.
        bare = [line for line in lines if not _QUOTED_CELL.fullmatch(line)]
        has_columns = not has_header and any(map(_SEPARATOR.search, bare))
        if has_columns or any(line.count('"') % 2 and line[0] == '"' for line in lines):
            return []
        terms = [_unquote(line) for line in terms]
    return [TermRow(n, term) for n, term in enumerate(terms, 1 + title_lines + has_header)]


def _unquote(line: str) -> str:
    quoted = _QUOTED_CELL.fullmatch(line)
    return quoted[1].replace('""', '"').strip() if quoted else line


def _read_table(file: InputFile, options: TermReadOptions, coded: bool) -> Iterator[TermRow]:
    needed = ["term", "code", *options.columns] if coded else ["term", *options.columns]
    wanted = " and ".join(f"'{options.columns.get(key, key)}'" for key in dict.fromkeys(needed))
    header = ExpectedHeader(
        lambda names: all(options.find_column(key, names) is not None for key in needed),
        f"{wanted}. Name the columns with `columns` (--column term=NAME).",
    )
    for row in read_rows(file, header, options.dialect):
        where, cells = f"{file}, row {row.number}", {}
        for key in _HEADERS:
            column = options.find_column(key, normalize_headers(row.names))
            cell = None if column is None else row.cells[column]
            if not isinstance(cell, str | None):
                raise InputError(f"{where}: '{key}' must be text. Give each {key} its own row.")
            cells[key] = (cell or "").encode("utf-8", "replace").decode().strip()
        split = cells["split"].lower() if coded else ""
        if split and split not in SPLIT_NAMES:
            raise InputError(f"{where}: the split must be train, dev or test.")
        yield TermRow(row.number, cells["term"], cells["code"], cells["id"], SPLIT_NAMES.get(split))
