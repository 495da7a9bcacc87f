"""Parsing a cell whose diagnoses may be codes or phrases."""

import re
from collections.abc import Iterator

from sponge_core.codes.parsing import BLANKS, FREE_TEXT, Code, parse_codes
from sponge_core.codes.resolver import Resolver

# A comma is no separator here, since a diagnosis in words often contains one.
_SEPARATOR = re.compile(r"""[;|\n\r\t]+|^\[\s*['"]|['"]\s*,\s*['"]|['"]\s*\]$""")
_DOTTED = re.compile(r"[^\W\d_]\d\d\.\d")


def phrases_in(cell: str, version: int, resolver: Resolver) -> Iterator[Code]:
    """Yield a cell's codes, and its phrases as codes of version `FREE_TEXT`.

    A code with words after it needs its dot, or "D12 fracture" would be read as a code.
    """
    for piece in (" ".join(part.split()) for part in _SEPARATOR.split(cell)):
        codes = list(parse_codes(piece, version, resolver.is_known))
        words = re.findall(r"[^\s,]+", piece)
        no_words = all(resolver.is_known(w) or re.search(r"\d\d", w) or len(w) == 1 for w in words)
        resolvable = codes and all(map(resolver.by_version, codes))
        if resolver.is_known(piece) or _DOTTED.match(piece) or (no_words and resolvable):
            yield from codes
        elif piece.upper() not in BLANKS and any(map(str.isalnum, piece)):
            yield Code(piece, FREE_TEXT)
