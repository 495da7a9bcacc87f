"""The hospital's file of diagnoses in words: those that a model is unsure of, and its codes."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from sponge_core.codes.parsing import UNKNOWN_VERSION, parse_codes
from sponge_core.codes.resolver import Resolver
from sponge_core.codes.stems import Categories
from sponge_core.errors import InputError
from sponge_core.tables.files import InputFile
from sponge_core.tables.reader import read_rows
from sponge_core.tables.rows import ExpectedHeader, normalize_header
from sponge_core.tables.writing import write_table
from sponge_core.term_normalization.spelling import fold_spelling

NO_DIAGNOSIS = "none"
_COLUMNS = ("term", "code", "suggestion", "title", "score", "notes")


class Corrections:
    """Rows are only ever added. Those that it has stay as they are, with any further columns."""

    def __init__(self, path: Path | None, resolver: Resolver) -> None:
        self.path = path
        self.given: dict[str, Categories | None] = {}
        """By folded term. None is for one that is no diagnosis."""
        self._rows: list[dict[str, object]] = []
        self._first: dict[str, int] = {}
        self._listed: set[str] = set()
        if path and path.exists():
            self._read(path, resolver)

    def add(self, unsure: Iterable[Mapping[str, object]]) -> None:
        new = [row for row in unsure if fold_spelling(str(row["term"])) not in self._listed]
        if new and self.path:
            columns = dict.fromkeys((*_COLUMNS, *(name for row in self._rows for name in row)))
            write_table(self.path, list(columns), [*self._rows, *new], private=True)

    def _read(self, path: Path, resolver: Resolver) -> None:
        def fits(names: Sequence[str]) -> bool:
            return "term" in names and "code" in names

        wanted = "'term' and 'code'. Give the file of corrections those two columns."
        for row in read_rows(InputFile.at(path), ExpectedHeader(fits, wanted)):
            names = (plain if (plain := normalize_header(n)) in _COLUMNS else n for n in row.names)
            self._rows.append(cells := dict(zip(names, row.cells, strict=False)))
            self._listed.add(term := fold_spelling(str(cells.get("term") or "")))
            if not (typed := str(cells.get("code") or "").strip()):
                continue
            where = f"{path}, row {row.number}"
            own = None if typed.lower() == NO_DIAGNOSIS else _categories(typed, resolver, where)
            first = self._first.setdefault(term, row.number)
            if self.given.setdefault(term, own) != own:
                raise InputError(f"{where}: the term of row {first}, but another code. Keep one.")


def _categories(typed: str, resolver: Resolver, where: str) -> Categories:
    codes = parse_codes(typed, UNKNOWN_VERSION, resolver.is_own)
    found = [next(iter(resolver.readings(code).values()), None) for code in codes]
    if not found or not all(found):
        raise InputError(
            f"{where}: the code has no category. Give an ICD code or a category, or "
            f"{NO_DIAGNOSIS}, or leave it blank."
        )
    return tuple(dict.fromkeys(category for one in found if one for category in one.categories))
