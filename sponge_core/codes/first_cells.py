"""Parsing a cell of codes by the first reading rules, for the studies that began with them.

Nothing here may change what a cell gives. Today's rules are in `cells.py`.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator

from sponge_core.codes.parsing import ANOTHER_SYSTEM, Code, icd_version, normalize_code

_PREFIX = re.compile(r"([A-Za-z][\w-]*):(?=\S)")
_SEPARATOR = re.compile(r"""[;,|\n\r\t\[\]{}'"]+""")
_AFTER_A_SIGN = re.compile(r"(?<=\d[†‡+*!/])(?=[A-Za-z]\d|\d{3})")
_DECIMAL_COMMA = re.compile(r"(?<=\b[^\W\d_]\d\d),(?=\d{1,2}\b)")
_MARKS = re.compile(r"\(?(?:[AGVZ][LRB]?|[LRB][AGVZ]?)\)?", re.IGNORECASE)
BLANKS = frozenset(("NA", "N/A", "NAN", "NULL", "NONE", "\\N", "#N/A", "<NA>"))


def parse_codes(cell: str, version: int, is_known: Callable[[str], bool]) -> Iterator[Code]:
    """Yield a cell's codes. `is_known` recognizes those of any shape, such as a clinic's own."""
    cell = unicodedata.normalize("NFKC", cell).strip()
    for piece in [cell] if is_known(cell) else _SEPARATOR.split(_DECIMAL_COMMA.sub(".", cell)):
        if is_known(piece := piece.strip()):
            yield Code(piece, version)
        elif piece.upper() not in BLANKS and any(map(str.isalnum, piece)):
            yield from _codes_in_piece(piece, version, is_known)


def _codes_in_piece(piece: str, version: int, is_known: Callable[[str], bool]) -> list[Code]:
    codes: list[Code] = []
    words = _AFTER_A_SIGN.sub(" ", piece).split()
    for place, word in enumerate(words):
        if is_known(word) or any(map(str.isdigit, word)):
            prefix = None if is_known(word) else _PREFIX.match(word)
            code_version = (icd_version(prefix[1]) or ANOTHER_SYSTEM) if prefix else version
            codes.append(Code(word[prefix.end() :] if prefix else word.rstrip(":"), code_version))
        elif codes and _MARKS.fullmatch(word) and not _continues_title(words[place + 1 :]):
            codes[-1] = _with_marks(codes[-1], word.upper().strip("()"))
        elif any(map(str.isalpha, word)):
            # What follows a code is its title, whose "B12" or "type 2" is no code.
            return codes or _codes_after_title(piece, version)
    return codes


def _continues_title(rest: list[str]) -> bool:
    """Return whether a lone letter before these words starts a title, and so is no mark."""
    return bool(rest) and rest[0].isalpha() and rest[0].islower() and len(rest[0]) > 2


def _codes_after_title(piece: str, version: int) -> list[Code]:
    """Return the codes in brackets, as in `Asthma (J45)`, or else the whole piece as one code."""
    inside = re.findall(r"\(([A-Za-z]\d\d(?:\.\w{1,4})?|[EV]?\d{2,3}\.\d{1,2})\)", piece)
    return [Code(code, version) for code in inside] or [Code(piece, version)]


def _with_marks(code: Code, marks: str) -> Code:
    """Apply German marks: A rules a code out, G, V and Z give certainty, L, R and B the side."""
    if len(normalize_code(code.text)) == 6 and len(marks) == 1:
        # No German code is that long, so this is ICD-10-CM's seventh character.
        return code._replace(text=code.text + marks)
    return code._replace(ruled_out=code.ruled_out or "A" in marks)
