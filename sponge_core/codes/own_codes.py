"""Reading a clinic's table from its own codes to a study's categories."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from sponge_core.codes.cells import read_cell
from sponge_core.codes.code_label import Categories
from sponge_core.codes.code_sets import CodeSet, parse_code_sets
from sponge_core.codes.code_table import CodeTable
from sponge_core.codes.parsing import UNKNOWN_VERSION, Code, normalize_code
from sponge_core.codes.resolver import OwnCodes, Resolver
from sponge_core.codes.scheme import Scheme
from sponge_core.errors import InputError
from sponge_core.reading_rules import FIRST_RULES
from sponge_core.tables.files import InputFile
from sponge_core.tables.reader import read_rows
from sponge_core.tables.rows import ExpectedHeader

_CODE_HEADERS = ("code", "localcode", "owncode", "sourcecode", "codes")
_CATEGORY_HEADERS = ("category", "ccsr", "ccsrcategory", "label", "categories", "icd10", "icd10cm")


def read_own_codes(path: Path, scheme: Scheme) -> OwnCodes:
    """Read a table from local codes to categories, which ICD-10 codes may stand for.

    A local code may look like an ICD code, so only a range or a wildcard covers other codes.
    """
    rows = list(_rows(path, Resolver(scheme)))
    try:
        sets = parse_code_sets(cell for cell, _ in rows if scheme.rules != FIRST_RULES)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    by_code: dict[str, Categories] = {}
    by_set: dict[str, Categories] = {}
    wide = {}
    for cell, categories in rows:
        spans, exceptions = sets.get(cell, CodeSet())
        for key in (normalize_code(cell), *(span.first for span in spans if span.is_plain)):
            _add(by_code, key, categories)
        if ranges := tuple(span for span in spans if not span.is_plain):
            wide[cell] = CodeSet(ranges, exceptions)
            _add(by_set, cell, categories)
    return OwnCodes(by_code, by_set, CodeTable(wide))


def _add(table: dict[str, Categories], key: str, categories: Categories) -> None:
    table[key] = tuple(dict.fromkeys((*table.get(key, ()), *categories)))


def _rows(path: Path, resolver: Resolver) -> Iterator[tuple[str, Categories]]:
    """Yield each row's cell of codes, with its categories."""

    def fits(names: Sequence[str]) -> bool:
        return bool(set(names) & set(_CODE_HEADERS) and set(names) & set(_CATEGORY_HEADERS))

    def implied(cells: Sequence[str]) -> Sequence[str] | None:
        return ("code", "category") if len(cells) == 2 and resolver.resolve(cells[1]) else None

    wanted = "'code' and 'category'. Give the table those two columns."
    for row in read_rows(InputFile.at(path), ExpectedHeader(fits, wanted, implied)):
        cells = row.by_header()
        code = str(next((cells[name] for name in _CODE_HEADERS if name in cells), None) or "")
        target = next((cells[name] for name in _CATEGORY_HEADERS if name in cells), None)
        typed = ";".join(map(str, target)) if isinstance(target, list) else str(target or "")
        targets = [c for c in read_cell(typed, UNKNOWN_VERSION, resolver) if not c.skipped]
        categories = resolver.categories_of(Code(target.text, 10) for target in targets)
        if not normalize_code(code) or categories is None:
            raise InputError(
                f"{path}, row {row.number}: it needs a code, and a category of the study or an "
                "ICD-10 code that has one. Mend the row or remove it."
            )
        yield code, categories
