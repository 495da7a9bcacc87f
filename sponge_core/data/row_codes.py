"""Reading the codes of one row, from all its columns of codes and the columns that qualify them."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache

from sponge_core.codes.cells import FLOAT, is_real, read_cell
from sponge_core.codes.certainty import with_mark
from sponge_core.codes.conventions import LOST_ZERO, has_lost_a_zero
from sponge_core.codes.labeller import LIKE_ICD9
from sponge_core.codes.parsing import ANOTHER_SYSTEM, Code
from sponge_core.codes.resolver import Resolver
from sponge_core.codes.who import Edition
from sponge_core.data import limits
from sponge_core.data.code_columns import ANY_SLOT, CodeColumn, Qualifier, code_columns, read_header
from sponge_core.data.free_text import phrases_in
from sponge_core.data.qualifiers import Qualities, qualities_in
from sponge_core.data.read_options import ReadOptions
from sponge_core.errors import InputError
from sponge_core.tables.rows import Number, Row, cell_text, normalize_headers

A_KEY = "taken for a key, beside another column of codes"

_UNQUALIFIED = Qualities()
_LONGEST_CACHED = 200
_LIST_SEPARATOR = re.compile(r"[;|,]")
_ICD10_LIKE = re.compile(r"[^\W\d_]\d\d[\d.]*")


class RowCodes:
    """Reads the codes of a table's rows, and keeps what they show about the table as a whole."""

    def __init__(self, reading: ReadOptions, resolver: Resolver) -> None:
        self._reading, self._resolver = reading, resolver
        self.has_floats = False
        """Whether a code was written as a decimal number, such as `4019.0`."""
        self.unclear: Counter[str] = Counter()
        """How often a column of certainty held something else, by its header."""
        self.editions: set[Edition | None] = set()
        """The editions of ICD-10 that a column names, with None if it leaves one open."""
        self._count = 0
        # The same few thousand codes come again and again, and so share their objects.
        self._distinct: dict[Code, Code] = {}
        self._cached_codes = lru_cache(maxsize=50_000)(self._cell_codes)

    def read(self, row: Row, columns: Sequence[CodeColumn], where: str) -> tuple[Code, ...]:
        """Return a row's distinct codes."""
        codes: list[Code] = []
        for column in columns:
            if not (cell := row.cells[column.place]):
                continue
            if isinstance(cell, str) and not column.qualifiers:
                codes += self._item_codes(cell, column, _UNQUALIFIED, where)
            else:
                for item, qualities in self._qualified_items(row, cell, column, where):
                    codes += self._item_codes(item, column, qualities, where)
        distinct = limits.distinct_codes(codes, where)
        self._count += len(distinct)
        limits.require_at_most(limits.MOST_CODES_IN_A_FILE, self._count, "codes", where)
        limits.require_at_most(
            limits.MOST_DISTINCT_CODES, len(self._distinct), "different codes", where
        )
        return distinct

    def _qualified_items(
        self, row: Row, cell: object, column: CodeColumn, where: str
    ) -> list[tuple[object, Qualities]]:
        """Return a cell's items. A qualifier that is a list gives each item its own value."""
        items = cell if isinstance(cell, list) else [cell]
        qualified = [(item, _UNQUALIFIED) for item in items]
        for qualifier in column.qualifiers:
            value = row.cells[qualifier.place]
            values = _as_list(value, split=qualifier.kind != "remark")
            if len(values) > 1 and len(qualified) == 1 and len(_as_list(cell)) == len(values):
                qualified = [(part, qualified[0][1]) for part in _as_list(cell)]
            if len(values) != len(qualified):
                agree = len(values) == 1 or all(other == values[0] for other in values)
                values = [values[0] if agree else str(value)] * len(qualified)
            qualified = [
                (item, self._add_quality(earlier, value, qualifier, row, where))
                for (item, earlier), value in zip(qualified, values, strict=False)
            ]
        return qualified

    def _add_quality(
        self, earlier: Qualities, value: object, qualifier: Qualifier, row: Row, where: str
    ) -> Qualities:
        text = str(value).strip()[:100] if isinstance(value, str | bool) else ""
        new = qualities_in(text, qualifier.kind, qualifier.about_codes)
        if new is None and qualifier.kind == "icd_version":
            raise InputError(f"{where}: icd_version must be 9, 10 or blank.")
        if new is None:
            self.unclear[row.names[qualifier.place]] += 1
            return earlier
        if new.version == 10 and (new.edition or qualifier.kind == "code_system"):
            self.editions.add(new.edition)
        named = new if new.version else earlier
        return named._replace(mark="A" if earlier.mark == "A" else new.mark or earlier.mark)

    def _item_codes(
        self, item: object, column: CodeColumn, qualities: Qualities, where: str
    ) -> Sequence[Code]:
        if isinstance(item, dict) and (inner := _columns_of(tuple(item))):
            # An object such as {"code": "K86", "system": "ICPC-2"} is a row of its own.
            row = Row(0, tuple(item), list(item.values()))
            return [
                code
                for inner_column in inner
                for part, own in self._qualified_items(
                    row, row.cells[inner_column.place], inner_column, where
                )
                for code in self._item_codes(part, column, own if any(own) else qualities, where)
            ]
        if column.may_be_titles and not isinstance(item, str):
            return ()
        text = cell_text(item, "codes", where)
        if len(text) > limits.LONGEST_CELL_OF_CODES:
            raise InputError(
                f"{where}: a cell of codes has over {limits.LONGEST_CELL_OF_CODES:,} characters, "
                "which is the limit. Check that they are codes."
            )
        read = self._cached_codes if len(text) <= _LONGEST_CACHED else self._cell_codes
        codes = read(text, column, qualities)
        if isinstance(item, Number) and any(has_lost_a_zero(c, self._resolver) for c in codes):
            raise InputError(f"{where}: {LOST_ZERO}")
        return codes

    def _cell_codes(self, cell: str, column: CodeColumn, qualities: Qualities) -> tuple[Code, ...]:
        """Read a cell. Its ICD version comes from its row, else the settings, else its header."""
        version, system = column.version, column.system
        stated = qualities.version or (version if system else self._reading.icd_version)
        system = qualities.system if qualities.version else system
        read = phrases_in if self._reading.term_model else read_cell
        codes = list(read(cell, stated or version, self._resolver))
        if not stated and version:
            codes = [self._despite_header(code) for code in codes]
        if column.may_be_titles:
            codes = list(self._among_titles(codes, takes_numbers=column.slot != ANY_SLOT))
        if system:
            codes = [
                c._replace(system=c.system or system) if c.version == ANOTHER_SYSTEM else c
                for c in codes
            ]
        if qualities.mark:
            codes = [with_mark(code, qualities.mark) for code in codes]
        self.has_floats |= bool(FLOAT.fullmatch(cell)) and any(code.may_be_icd9 for code in codes)
        return tuple(self._distinct.setdefault(code, code) for code in codes)

    def _despite_header(self, code: Code) -> Code:
        """Read `I50.9` as ICD-10 under `icd9code`, since columns keep their names for years."""
        if code.version not in (9, 10) or self._resolver.by_version(code):
            return code
        other = code._replace(version=9 if code.version == 10 else 10)
        is_plain = "." in code.text if other.version == 9 else not LIKE_ICD9.fullmatch(code.text)
        is_plain = is_plain or re.match(r"E\d\d\.", code.text) is not None
        return other if is_plain and self._resolver.by_version(other) else code

    def _among_titles(self, codes: Sequence[Code], takes_numbers: bool) -> Iterator[Code]:
        """Keep only the codes of a column that may hold titles, or the keys of a list of titles."""
        for code in codes:
            if code.text.isdigit() and not takes_numbers and is_real(code, self._resolver):
                yield code._replace(skipped=code.skipped or A_KEY)
            elif is_real(code, self._resolver) or _ICD10_LIKE.fullmatch(code.text):
                yield code


def _as_list(cell: object, split: bool = True) -> Sequence[object]:
    if isinstance(cell, list):
        return cell or [None]
    return _LIST_SEPARATOR.split(cell) if split and isinstance(cell, str) else [cell]


@lru_cache(maxsize=64)
def _columns_of(keys: tuple[str, ...]) -> list[CodeColumn]:
    """Return the keys of a JSON object that hold its code, without those that hold its title."""
    names = normalize_headers(keys)
    # Inside "diagnoses", the keys "principal" and "secondary" need no noun.
    roles = [CodeColumn(place) for place, name in enumerate(names) if read_header(name).slot[0]]
    columns = code_columns(keys, names, {}, with_phrases=False) or roles
    return [column for column in columns if not column.may_be_titles]
