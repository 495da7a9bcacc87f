"""Resolving a code that is shorter or longer than the complete codes of a classification."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable

from sponge_core.codes.code_label import Categories, CodeLabel

# The endings of an "unspecified" completion, best first. In ICD-10, 9 and 0 stand for unspecified,
# X is a filler, and a last A is the initial encounter.
_UNSPECIFIED = {10: ("9[09]*X*A?", "X*A", "0[09]*X*A?"), 9: ("9", "00", "0", "90", "99")}


class PrefixIndex:
    """The complete codes of one ICD version, with a function that gives their categories."""

    def __init__(
        self, codes: Iterable[str], categories_of: Callable[[str], Categories], version: int = 10
    ) -> None:
        self._codes, self._categories_of, self._version = sorted(codes), categories_of, version

    def completions(self, prefix: str) -> list[str]:
        """Return the complete codes that start with `prefix`, in order."""
        codes = self._codes
        return codes[bisect_left(codes, prefix) : bisect_left(codes, prefix + "~")]

    def shared(self, prefix: str) -> CodeLabel | None:
        """Resolve a complete code, or a prefix whose completions share a category."""
        if not (completions := self.completions(prefix)):
            return None
        if completions[0] == prefix:
            return CodeLabel("exact", self._categories_of(prefix))
        first, *others = dict.fromkeys(map(self._categories_of, completions))
        shared = tuple(category for category in first if all(category in o for o in others))
        return CodeLabel("completions", shared) if shared or not others else None

    def unspecified(self, prefix: str) -> CodeLabel | None:
        """Resolve a prefix as its unspecified completion."""
        completions = self.completions(prefix)
        for ending in _UNSPECIFIED[self._version]:
            if vague := [code for code in completions if re.fullmatch(ending, code[len(prefix) :])]:
                categories, read_as = (
                    self._categories_of(vague[-1]),
                    dotted(vague[-1], self._version),
                )
                return CodeLabel("unspecified", categories, read_as=read_as)
        return None

    def nearest(self, code: str) -> CodeLabel | None:
        """Resolve a code by its completions, or else by those of its nearest ancestor."""
        for prefix in lineage(code, self._version):
            if match := self.shared(prefix) or self.unspecified(prefix):
                read_as = dotted(prefix, self._version)
                ancestor = CodeLabel("ancestor", match.categories, read_as=read_as)
                return match if prefix == code else ancestor
        return None


def lineage(code: str, version: int = 10) -> list[str]:
    """Return a normalized code and its ancestors, longest first."""
    return [code[:length] for length in range(len(code), _stem_length(code, version) - 1, -1)]


def dotted(code: str, version: int = 10) -> str:
    """Return a normalized code with its dot."""
    stem = _stem_length(code, version)
    return f"{code[:stem]}.{code[stem:]}".rstrip(".")


def _stem_length(code: str, version: int) -> int:
    return 4 if version == 9 and code.startswith("E") else 3
