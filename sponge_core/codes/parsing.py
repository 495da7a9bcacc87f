"""Parsing a cell into diagnosis codes, in the many ways that people type them."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

# The values of `Code.version` besides 9 and 10.
UNKNOWN_VERSION, ANOTHER_SYSTEM, FREE_TEXT = 0, -1, -2

ICD10 = re.compile(r"[A-Z][0-9][0-9A-Z]{1,5}")
ICD9 = re.compile(r"[0-9]{3,5}|V[0-9]{2,4}|E[0-9]{3,4}")

_PREFIX = re.compile(r"([A-Za-z][\w-]*):(?=\S)")
_VERSION = re.compile(r"(?:icd|cie|cim|mkb)?(9|10)(?:0|cm|gm|am|ca|es|who|se)?")
_SEPARATOR = re.compile(r"""[;,|\n\r\t\[\]{}'"]+""")
_AFTER_A_SIGN = re.compile(r"(?<=\d[†‡+*!/])(?=[A-Za-z]\d|\d{3})")
_DECIMAL_COMMA = re.compile(r"(?<=\b[^\W\d_]\d\d),(?=\d{1,2}\b)")
_MARKS = re.compile(r"\(?(?:[AGVZ][LRB]?|[LRB][AGVZ]?)\)?", re.IGNORECASE)
BLANKS = frozenset(("NA", "N/A", "NAN", "NULL", "NONE", "\\N", "#N/A", "<NA>"))
# Russian and Greek keyboards have letters that look like Latin ones.
_LATIN = str.maketrans("АВСЕНКМОРТХУΑΒΕΖΗΙΚΜΝΟΡΤΥΧ", "ABCEHKMOPTXYABEZHIKMNOPTYX")


class Code(NamedTuple):
    """A code as it was typed, without any mark that stood apart from it."""

    text: str
    version: int = UNKNOWN_VERSION
    ruled_out: bool = False

    def self_contained(self) -> str:
        """Return text that reads back as this code, whatever else its file holds."""
        prefix = {9: "ICD9:", 10: "ICD10:", ANOTHER_SYSTEM: "OTHER:"}.get(self.version, "")
        needless = self.version == 10 and normalize_code(self.text)[:1] not in "EV0123456789"
        return f"{'' if needless else prefix}{self.text}{' A' if self.ruled_out else ''}"


def normalize_code(code: str) -> str:
    """Return a code in Latin capitals, without its dot or any dagger, asterisk or dash."""
    plain = code.strip().upper().replace(".", "").strip("†‡*+!-–()/ ")
    return plain[0].translate(_LATIN) + plain[1:] if plain[1:2].isdigit() else plain


def icd_version(name: str) -> int | None:
    """Return 9 or 10 for a name such as `9` or `ICD-10-GM`, and None for any other name."""
    match = _VERSION.fullmatch(re.sub(r"[\W_]+", "", name).lower())
    return int(match[1]) if match else None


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


def codes_as_fields(codes: Sequence[Code]) -> dict[str, object]:
    """Return the JSON fields that hold a note's codes, so that the codes read back unchanged."""
    if len(versions := {code.version for code in codes}) == 1 and versions <= {9, 10}:
        plain = [f"{code.text} A" if code.ruled_out else code.text for code in codes]
        return {"codes": plain, "icd_version": versions.pop()}
    return {"codes": [code.self_contained() for code in codes]}
