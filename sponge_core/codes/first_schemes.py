"""The schemes of the first reading rules, which studies that began with them keep.

They have no map of WHO codes, take any ancestor, and read a label as at most one ICD code.
"""

from collections.abc import Collection, Mapping
from functools import cached_property

from sponge_core.codes import parsing
from sponge_core.codes.ccsr import default_map
from sponge_core.codes.code_label import Categories, CodeLabel
from sponge_core.codes.prefix_index import PrefixIndex
from sponge_core.codes.scheme import Scheme
from sponge_core.codes.who import Edition
from sponge_core.reading_rules import FIRST_RULES


class FirstScheme(Scheme):
    """A set of categories, with a map to them from ICD-10-CM."""

    rules = FIRST_RULES

    def __init__(self, categories: Collection[str], of_icd10: Mapping[str, Categories]) -> None:
        super().__init__(categories)
        self._of_icd10 = of_icd10

    def by_name(self, key: str) -> CodeLabel | None:
        """Resolve the name of a category, which may also be an ICD-10 code."""
        return (named := super().by_name(key)) and (self.in_icd10(key) or named)

    def in_icd10(self, code: str, edition: Edition | None = None) -> CodeLabel | None:
        """Resolve a code as ICD-10-CM."""
        return self._icd10.nearest(code) if parsing.ICD10.fullmatch(code) else None

    @cached_property
    def _icd10(self) -> PrefixIndex:
        return PrefixIndex(self._of_icd10, self._of_icd10.__getitem__)


class FirstCustomScheme(FirstScheme):
    """A study's own labels. A label that is an ICD code also stands for the codes below it."""

    def __init__(self, labels: Collection[str]) -> None:
        super().__init__(labels, {})
        self._of_icd10 = {code: self._labels_above(code) for code in default_map().categories}

    def in_icd10(self, code: str, edition: Edition | None = None) -> CodeLabel | None:
        """Resolve a code as ICD-10, preferring a label that is the code or above it."""
        is_icd10 = parsing.ICD10.fullmatch(code)
        return self._prefer_label(code, super().in_icd10(code)) if is_icd10 else None

    def in_icd9(self, code: str) -> CodeLabel | None:
        """Resolve a code as ICD-9, preferring a label that is the code or above it."""
        # An ICD-9 code with a letter could be mistaken for an ICD-10 label, so it matches none.
        is_numeric = parsing.ICD9.fullmatch(code) and code.isdigit()
        return self._prefer_label(code if is_numeric else "", super().in_icd9(code))

    def _prefer_label(self, code: str, by_map: CodeLabel | None) -> CodeLabel | None:
        if labels := self._labels_above(code):
            return CodeLabel("exact", labels)
        return by_map if by_map is None or by_map.categories else CodeLabel("outside")

    def _labels_above(self, code: str) -> Categories:
        prefixes = (code[:length] for length in range(3, len(code) + 1))
        return tuple(self.categories[prefix] for prefix in prefixes if prefix in self.categories)
