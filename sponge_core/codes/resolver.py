"""Finding the categories of a code as it was typed, in CCSR or among a study's own labels."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache

from sponge_core.codes import parsing
from sponge_core.codes.ccsr import CcsrMap, default_map
from sponge_core.codes.code_label import Categories, CodeLabel
from sponge_core.codes.code_sets import System
from sponge_core.codes.code_table import CodeTable
from sponge_core.codes.custom_scheme import CustomScheme
from sponge_core.codes.first_schemes import FirstCustomScheme, FirstScheme
from sponge_core.codes.scheme import CcsrScheme, Scheme
from sponge_core.codes.who import Edition
from sponge_core.reading_rules import CURRENT_RULES, FIRST_RULES, Rules

_JOINED_MARKS = re.compile(r"([A-RZ]\d\d\d{0,2})(?:([AGVZ])[LRB]?|[LRB]([AGVZ]))")
_DANISH = re.compile(r"D([A-Z]\d\d\w{0,3})")


# One instance for each map, so that all who use it share its indexes.
_current_scheme = lru_cache(maxsize=4)(CcsrScheme)


@lru_cache(maxsize=4)
def ccsr_scheme(ccsr: CcsrMap, rules: Rules = CURRENT_RULES) -> Scheme:
    """Return the scheme whose categories are those of a CCSR map."""
    if rules == FIRST_RULES:
        return FirstScheme(ccsr.titles, ccsr.categories)
    return _current_scheme(ccsr)


@lru_cache(maxsize=4)
def custom_scheme(labels: tuple[str, ...], ccsr: CcsrMap, rules: Rules = CURRENT_RULES) -> Scheme:
    """Return the scheme whose categories are a study's own labels."""
    if rules == FIRST_RULES:
        return FirstCustomScheme(labels)
    return CustomScheme(labels, _current_scheme(ccsr))


@dataclass(frozen=True)
class OwnCodes:
    """A clinic's table from its own codes, and from sets of ICD codes, to categories."""

    by_code: Mapping[str, Categories] = field(default_factory=dict)
    by_set: Mapping[str, Categories] = field(default_factory=dict)
    sets: CodeTable = field(default_factory=lambda: CodeTable({}))

    def covering(self, code: str, system: System) -> CodeLabel | None:
        """Resolve a normalized code by the ranges and wildcards that hold it."""
        if not (names := self.by_set and self.sets.covering(code, system)):
            return None
        categories = (category for name in names for category in self.by_set[name])
        return CodeLabel("own", tuple(dict.fromkeys(categories)))


class Resolver:
    """Resolves typed codes by a clinic's own table first, then by a scheme (CCSR by default).

    `edition` says whose ICD-10 the codes are, if that is known.
    """

    def __init__(
        self,
        scheme: Scheme | None = None,
        own_codes: OwnCodes | None = None,
        edition: Edition | None = None,
    ) -> None:
        self.scheme = scheme or ccsr_scheme(default_map())
        self.rules, self.edition = self.scheme.rules, edition
        self._own_codes = own_codes or OwnCodes()
        self.by_version = cache(self._by_version)

    def in_edition(self, edition: Edition | None) -> "Resolver":
        """Return a resolver for this edition of ICD-10."""
        return Resolver(self.scheme, self._own_codes, edition)

    def for_codes(self, texts: Iterable[str]) -> "Resolver":
        """Return a resolver for the edition of ICD-10 that a file's codes, as typed, point to."""
        keys = {parsing.normalize_code(text) for text in texts}
        codes = {_without_danish_prefix(key) for key in keys if key not in self._own_codes.by_code}
        return self.in_edition(self.edition or self.scheme.edition_of(codes))

    def is_known(self, text: str) -> bool:
        """Return whether `text` is a category, or a code in the clinic's own table."""
        key = parsing.normalize_code(text) if len(text) < 200 else ""
        return key in self._own_codes.by_code or self.scheme.by_name(key) is not None

    def resolve(self, text: str) -> CodeLabel | None:
        """Resolve a category or an ICD-10 code."""
        return self.by_version(parsing.Code(text, 10)).get(10)

    def categories_of(self, codes: Iterable[parsing.Code]) -> Categories | None:
        """Return the categories of all these codes, or None if there is none or one is unknown."""
        matches = [next(iter(self.by_version(code).values()), None) for code in codes]
        categories = (category for match in matches if match for category in match.categories)
        return tuple(dict.fromkeys(categories)) if matches and all(matches) else None

    def is_ruled_out(self, code: parsing.Code) -> bool:
        """Return whether a code is ruled out. Under rules 1, so is an unknown code ending in A."""
        if code.ruled_out or self.rules != FIRST_RULES:
            return code.ruled_out
        if not (joined := _JOINED_MARKS.fullmatch(parsing.normalize_code(code.text))):
            return False
        match = self.resolve(code.text)
        return "A" in joined.groups() and (match is None or match.way == "ancestor")

    def _by_version(self, code: parsing.Code) -> dict[int, CodeLabel]:
        """Resolve a code in each ICD version that it fits. A code outside ICD is filed under 10."""
        key, scheme, own = parsing.normalize_code(code.text), self.scheme, self._own_codes
        if key in own.by_code:
            return {10: CodeLabel("own", own.by_code[key])}
        named, is_icd10 = scheme.by_name(key), parsing.ICD10.fullmatch(key)
        if named and not (code.version == 9 and is_icd10):
            return {10: (is_icd10 and own.covering(key, 10)) or named}
        if code.version == parsing.ANOTHER_SYSTEM:
            return {}
        # The dot's place tells the versions apart: ICD-9 has E859.0 where ICD-10 has E85.90.
        before_dot = (
            len(parsing.normalize_code(code.text.partition(".")[0])) if "." in code.text else None
        )
        matches = {}
        icd10 = _without_danish_prefix(key)
        fits_10 = code.version != 9 and (before_dot != 4 or key[:1] != "E" or code.version == 10)
        if fits_10 and parsing.ICD10.fullmatch(icd10):
            matches[10] = own.covering(icd10, 10) or scheme.in_icd10(icd10, self.edition)
        fits_9 = code.version != 10 and before_dot in (None, 4 if key[:1] == "E" else 3)
        if fits_9 and parsing.ICD9.fullmatch(key):
            matches[9] = own.covering(key, 9) or scheme.in_icd9(key)
        return {version: match for version, match in matches.items() if match}


def _without_danish_prefix(key: str) -> str:
    """Drop the D that Danish registers put before an ICD-10 code."""
    return danish[1] if (danish := _DANISH.fullmatch(key)) else key
