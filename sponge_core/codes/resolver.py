"""The way from a code as typed to its categories: those of CCSR, or a study's own."""

import re
from collections.abc import Collection, Mapping
from functools import cache, cached_property, lru_cache

from sponge_core.codes.ccsr import CcsrMap, default_map
from sponge_core.codes.parsing import ANOTHER_SYSTEM, ICD9, ICD10, Code, normalize_code
from sponge_core.codes.stems import (
    VAGUE_ICD9,
    VAGUE_ICD10,
    Categories,
    Resolved,
    Stems,
    through_icd10,
)

_JOINED_MARKS = re.compile(r"([A-RZ]\d\d\d{0,2})(?:([AGVZ])[LRB]?|[LRB]([AGVZ]))")
_DANISH = re.compile(r"D([A-Z]\d\d\w{0,3})")


class Scheme:
    """Categories, and the ICD codes that lead to each."""

    def __init__(self, categories: Collection[str], of_icd10: Mapping[str, Categories]) -> None:
        self.categories = {normalize_code(category): category for category in categories}
        self._of_icd10 = of_icd10

    @cached_property
    def _icd10(self) -> Stems:
        return Stems(self._of_icd10, VAGUE_ICD10)

    @cached_property
    def _icd9(self) -> Stems:
        def of_icd10(code: str) -> Categories | None:
            return found.categories if (found := self.in_icd10(code)) else None

        return Stems(through_icd10(of_icd10), VAGUE_ICD9)

    def in_icd10(self, code: str) -> Resolved | None:
        return self._icd10.resolve(code) if ICD10.fullmatch(code) else None

    def in_icd9(self, code: str) -> Resolved | None:
        return (
            self._icd9.resolve(code, 4 if code[0] == "E" else 3) if ICD9.fullmatch(code) else None
        )


class OwnScheme(Scheme):
    """A study's labels. One that is an ICD code also stands for the codes below it."""

    def __init__(self, labels: Collection[str]) -> None:
        super().__init__(labels, {})
        self._of_icd10 = {code: self._above(code) for code in default_map().categories}

    def in_icd10(self, code: str) -> Resolved | None:
        return self._labelled(code, super().in_icd10(code)) if ICD10.fullmatch(code) else None

    def in_icd9(self, code: str) -> Resolved | None:
        # Of ICD-9's codes only those without a letter cannot be taken for a label of ICD-10.
        found = super().in_icd9(code)
        return self._labelled(code if ICD9.fullmatch(code) and code.isdigit() else "", found)

    def _labelled(self, code: str, below: Resolved | None) -> Resolved | None:
        if above := self._above(code):
            return Resolved(above, "exact")
        return below if below is None or below.categories else Resolved((), "outside")

    def _above(self, code: str) -> Categories:
        stems = (code[:length] for length in range(3, len(code) + 1))
        return tuple(self.categories[stem] for stem in stems if stem in self.categories)


@lru_cache(maxsize=4)
def ccsr_scheme(ccsr: CcsrMap) -> Scheme:
    return Scheme(ccsr.titles, ccsr.categories)


@lru_cache(maxsize=4)
def own_scheme(labels: tuple[str, ...]) -> Scheme:
    return OwnScheme(labels)


class Resolver:
    """A scheme, with a clinic's own table, which comes first."""

    def __init__(
        self, scheme: Scheme | None = None, own: Mapping[str, Categories] | None = None
    ) -> None:
        self.scheme = scheme or ccsr_scheme(default_map())
        self._own = own or {}
        self.readings = cache(self._readings)

    def is_own(self, text: str) -> bool:
        return len(text) < 200 and (
            (key := normalize_code(text)) in self._own or key in self.scheme.categories
        )

    def resolve(self, text: str) -> Resolved | None:
        """Of a category or an ICD-10 code."""
        return self.readings(Code(text, 10)).get(10)

    def is_ruled_out(self, code: Code) -> bool:
        """By a German mark, which may be joined to the code as in `I10.90A`."""
        if code.ruled_out or not (joined := _JOINED_MARKS.fullmatch(normalize_code(code.text))):
            return code.ruled_out
        found = self.resolve(code.text)
        return "A" in joined.groups() and (found is None or found.way == "ancestor")

    def _readings(self, code: Code) -> dict[int, Resolved]:
        """By the version of ICD that gives each. One that no version bears on is under 10."""
        key, scheme = normalize_code(code.text), self.scheme
        if key in self._own:
            return {10: Resolved(self._own[key], "own")}
        if key in scheme.categories and not (code.version == 9 and ICD10.fullmatch(key)):
            in_icd10 = scheme.in_icd10(key)
            return {10: in_icd10 or Resolved((scheme.categories[key],), "exact")}
        if code.version == ANOTHER_SYSTEM:
            return {}
        before_dot = len(normalize_code(code.text.partition(".")[0])) if "." in code.text else None
        found = {}
        if code.version != 9 and (before_dot != 4 or key[0] != "E" or code.version == 10):
            found[10] = scheme.in_icd10(danish[1] if (danish := _DANISH.fullmatch(key)) else key)
        if code.version != 10 and before_dot in (None, 4 if key[:1] == "E" else 3):
            found[9] = scheme.in_icd9(key)
        return {version: one for version, one in found.items() if one}

    def has_lost_a_zero(self, number: str) -> bool:
        """Whether a cell that was stored as this number may have been another ICD-9 code."""
        padded = (self.scheme.in_icd9("0" * zeros + number) for zeros in (1, 2))
        return not self.is_own(number) and any(one and one.way == "exact" for one in padded)
