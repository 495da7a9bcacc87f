"""A cell of diagnoses that may be in words."""

import re
from collections.abc import Iterator

from sponge_core.codes.parsing import BLANKS, FREE_TEXT, Code, parse_codes
from sponge_core.codes.resolver import Resolver

# No comma divides two, since a diagnosis often has one.
_BETWEEN = re.compile(r"""[;|\n\r\t]+|^\[\s*['"]|['"]\s*,\s*['"]|['"]\s*\]$""")
_DOTTED = re.compile(r"[^\W\d_]\d\d\.\d")


def phrases_in(cell: str, version: int, resolver: Resolver) -> Iterator[Code]:
    """Codes stay codes. One with words after it needs its dot, or "D12 fracture" would be one."""
    for piece in (" ".join(one.split()) for one in _BETWEEN.split(cell)):
        codes = list(parse_codes(piece, version, resolver.is_own))
        words = re.findall(r"[^\s,]+", piece)
        alone = all(resolver.is_own(w) or re.search(r"\d\d", w) or len(w) == 1 for w in words)
        known = codes and all(map(resolver.readings, codes))
        if resolver.is_own(piece) or _DOTTED.match(piece) or (alone and known):
            yield from codes
        elif piece.upper() not in BLANKS and any(map(str.isalnum, piece)):
            yield Code(piece, FREE_TEXT)
