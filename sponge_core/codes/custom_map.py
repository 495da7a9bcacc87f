"""A clinic's own table, from its local codes to categories."""

from collections.abc import Sequence
from pathlib import Path

from sponge_core.codes.parsing import UNKNOWN_VERSION, normalize_code, parse_codes
from sponge_core.codes.resolver import Resolver, Scheme
from sponge_core.codes.stems import Categories
from sponge_core.errors import InputError
from sponge_core.tables.files import InputFile
from sponge_core.tables.reader import read_rows
from sponge_core.tables.rows import ExpectedHeader, normalize_headers

_CODE = ("code", "localcode", "owncode", "sourcecode")
_CATEGORY = ("category", "ccsr", "ccsrcategory", "label", "categories", "icd10", "icd10cm")


def read_own_table(path: Path, scheme: Scheme) -> dict[str, Categories]:
    """A category may be given by an ICD-10 code. A code on several rows gets them all."""

    def fits(names: Sequence[str]) -> bool:
        return all(any(name in names for name in own) for own in (_CODE, _CATEGORY))

    def implied(cells: Sequence[str]) -> Sequence[str] | None:
        return ("code", "category") if len(cells) == 2 and plain.resolve(cells[1]) else None

    plain, table = Resolver(scheme), dict[str, Categories]()
    header = ExpectedHeader(
        fits, "'code' and 'category'. Give the table those two columns.", implied
    )
    for row in read_rows(InputFile.at(path), header):
        named = dict(zip(normalize_headers(row.names), row.cells, strict=False))
        code, target = (
            next((named[n] for n in own if n in named), None) for own in (_CODE, _CATEGORY)
        )
        cell = ";".join(map(str, target)) if isinstance(target, list) else str(target or "")
        found = [
            plain.resolve(one.text) for one in parse_codes(cell, UNKNOWN_VERSION, plain.is_own)
        ]
        if not (key := normalize_code(str(code or ""))) or not found or not all(found):
            raise InputError(
                f"{path}, row {row.number}: it needs a code, and a category of the study or an "
                "ICD-10 code that has one. Mend the row or remove it."
            )
        categories = (category for one in found if one for category in one.categories)
        table[key] = tuple(dict.fromkeys((*table.get(key, ()), *categories)))
    return table
