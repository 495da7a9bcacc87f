"""Reading a clinic's own table, which maps its local codes to categories."""

from collections.abc import Sequence
from pathlib import Path

from sponge_core.codes.parsing import UNKNOWN_VERSION, Code, normalize_code, parse_codes
from sponge_core.codes.resolver import Categories, Resolver, Scheme
from sponge_core.errors import InputError
from sponge_core.tables.files import InputFile
from sponge_core.tables.reader import read_rows
from sponge_core.tables.rows import ExpectedHeader

_CODE_HEADERS = ("code", "localcode", "owncode", "sourcecode")
_CATEGORY_HEADERS = ("category", "ccsr", "ccsrcategory", "label", "categories", "icd10", "icd10cm")


def read_own_codes(path: Path, scheme: Scheme) -> dict[str, Categories]:
    """Return the categories of each local code, over all its rows. An ICD-10 code may name one."""
    resolver = Resolver(scheme)

    def fits(names: Sequence[str]) -> bool:
        return bool(set(names) & set(_CODE_HEADERS) and set(names) & set(_CATEGORY_HEADERS))

    def implied(cells: Sequence[str]) -> Sequence[str] | None:
        return ("code", "category") if len(cells) == 2 and resolver.resolve(cells[1]) else None

    table: dict[str, Categories] = {}
    wanted = "'code' and 'category'. Give the table those two columns."
    for row in read_rows(InputFile.at(path), ExpectedHeader(fits, wanted, implied)):
        cells = row.by_header()
        code = next((cells[name] for name in _CODE_HEADERS if name in cells), None)
        target = next((cells[name] for name in _CATEGORY_HEADERS if name in cells), None)
        typed = ";".join(map(str, target)) if isinstance(target, list) else str(target or "")
        targets = parse_codes(typed, UNKNOWN_VERSION, resolver.is_known)
        categories = resolver.categories_of(Code(target.text, 10) for target in targets)
        if not (key := normalize_code(str(code or ""))) or categories is None:
            raise InputError(
                f"{path}, row {row.number}: it needs a code, and a category of the study or an "
                "ICD-10 code that has one. Mend the row or remove it."
            )
        table[key] = tuple(dict.fromkeys((*table.get(key, ()), *categories)))
    return table
