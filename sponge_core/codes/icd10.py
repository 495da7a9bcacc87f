"""Resolving ICD-10 codes of any edition by a map that knows only ICD-10-CM."""

import re
from collections.abc import Iterable
from functools import cached_property

from sponge_core.codes.ccsr import CcsrMap
from sponge_core.codes.code_label import CodeLabel
from sponge_core.codes.prefix_index import PrefixIndex, dotted, lineage
from sponge_core.codes.who import Edition, who_map

WHO_LENGTH = 4
"""The length of WHO's codes without their dot. What follows is national."""

# What a shorter code never means: a later encounter, a sequela, or, among the poisonings, an
# adverse effect or an underdose.
_NEVER_IMPLIED = re.compile(r".{6}[D-S]|T(3[6-9]|4\d|50).(.[56]|[56]X)A")
# How many times more codes must speak for one edition than for the other.
_CLEAR_MAJORITY = 2


class Icd10Index:
    """The CCSR categories of normalized ICD-10 codes."""

    def __init__(self, ccsr: CcsrMap) -> None:
        self._ccsr = ccsr
        self._all = PrefixIndex(ccsr.categories, ccsr.categories.__getitem__)

    def resolve(self, code: str, edition: Edition | None) -> CodeLabel | None:
        """Resolve a code. With no edition, one whose category depends on that is `ambiguous`."""
        as_cm = self._nearest(code, "cm")
        is_complete = code in self._ccsr.categories
        if edition == "cm" or (is_complete and len(code) > WHO_LENGTH + 1):
            return as_cm
        as_who = self._nearest(code, "who")
        if not (as_cm and as_who):
            return as_who or as_cm
        if as_who.categories == as_cm.categories:
            return as_cm
        if edition == "who":
            return as_who
        # A code that is complete in ICD-10-CM is likelier to come from there than a heading is.
        likelier = as_cm if is_complete or self._is_subdivision(code) else as_who
        if likelier.way == "ancestor":
            return likelier
        return likelier._replace(way="ambiguous", read_as=likelier.read_as or dotted(code))

    def edition_of(self, codes: Iterable[str]) -> Edition | None:
        """Return the edition that a file's distinct codes point to, if they point to one.

        Three characters tell nothing, since many files are cut to that length.
        """
        for_cm = for_who = foreign = 0
        for code in codes:
            if code in self._ccsr.categories:
                for_cm += len(code) > WHO_LENGTH
            elif not self._all.completions(code):
                foreign += 1
            else:
                for_who += len(code) == WHO_LENGTH
        if foreign and for_who + foreign > _CLEAR_MAJORITY * for_cm:
            return "who"
        return "cm" if for_cm > for_who + _CLEAR_MAJORITY * foreign else None

    def _is_subdivision(self, code: str) -> bool:
        return len(code) > WHO_LENGTH and bool(self._all.completions(code[: WHO_LENGTH + 1]))

    def _nearest(self, code: str, edition: Edition) -> CodeLabel | None:
        """Resolve the code, or else the nearest ancestor that keeps its meaning."""
        # A national fifth character does not mean what ICD-10-CM's does.
        for prefix in lineage(code[:WHO_LENGTH] if edition == "who" else code):
            row = who_map().get(prefix)
            if row and (edition == "who" or not row.differs):
                match = self._by_target(row.target) if row.target else None
                return match._replace(way="ancestor") if match and prefix != code else match
            # A missing fourth character may be what sets a code apart from its unspecified
            # sibling, unless it says "unspecified" itself or is a filler.
            is_vague = len(prefix) >= WHO_LENGTH or code[3:WHO_LENGTH] in ("", "9", "X")
            if match := self._by_completions(prefix) if is_vague else self._by_shared(prefix):
                ancestor = CodeLabel("ancestor", match.categories, read_as=dotted(prefix))
                return match if prefix == code else ancestor
        return None

    def _by_target(self, target: str) -> CodeLabel | None:
        if target in self._ccsr.titles:
            return CodeLabel("who", (target,))
        match = self._by_completions(target)
        return match and CodeLabel("who", match.categories, read_as=dotted(target))

    def _by_completions(self, prefix: str) -> CodeLabel | None:
        return self._all.shared(prefix) or self._all.unspecified(prefix) or self._by_shared(prefix)

    def _by_shared(self, prefix: str) -> CodeLabel | None:
        """Resolve a prefix by what its completions share at an initial encounter."""
        match = self._implied.shared(prefix)
        return match and CodeLabel("unspecified", match.categories)

    @cached_property
    def _implied(self) -> PrefixIndex:
        codes = (code for code in self._ccsr.categories if not _NEVER_IMPLIED.fullmatch(code))
        return PrefixIndex(codes, self._ccsr.categories.__getitem__)
