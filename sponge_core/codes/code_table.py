"""Looking up which of a table's sets of codes hold a code."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache

from sponge_core.codes.code_sets import CodeSet, System


class CodeTable:
    """Named sets of codes, indexed so that a lookup does not try each of them."""

    def __init__(self, sets: Mapping[str, CodeSet]) -> None:
        self.sets = sets
        self._by_prefix: defaultdict[str, list[str]] = defaultdict(list)
        self._with_ranges = []
        for name, codes in sets.items():
            if any(span.first != span.last for span in codes.spans):
                self._with_ranges.append(name)
            else:
                for span in codes.spans:
                    self._by_prefix[span.first].append(name)
        self._ranges_near = cache(self._find_ranges_near)

    def covering(self, code: str, system: System) -> tuple[str, ...]:
        """Return the names of the sets that hold a normalized code."""
        prefixes = (code[:length] for length in range(1, len(code) + 1))
        near = [name for prefix in prefixes for name in self._by_prefix.get(prefix, ())]
        names = dict.fromkeys(self._ranges_near(code[:3]) + near)
        return tuple(name for name in names if self.sets[name].covers(code, system))

    def _find_ranges_near(self, stem: str) -> list[str]:
        return [
            name
            for name in self._with_ranges
            if any(span.touches(stem) for span in self.sets[name].spans)
        ]
