"""Codes as people type them into a cell."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

UNKNOWN_VERSION, ANOTHER_SYSTEM, FREE_TEXT = 0, -1, -2

ICD10 = re.compile(r"[A-Z][0-9][0-9A-Z]{1,5}")
ICD9 = re.compile(r"[0-9]{3,5}|V[0-9]{2,4}|E[0-9]{3,4}")

_PREFIX = re.compile(r"([A-Za-z][\w-]*):(?=\S)")
_VERSION = re.compile(r"(?:icd|cie|cim|mkb)?(9|10)(?:0|cm|gm|am|ca|es|who|se)?")
_BETWEEN = re.compile(r"""[;,|\n\r\t\[\]{}'"]+""")
_AFTER_A_SIGN = re.compile(r"(?<=\d[†‡+*!/])(?=[A-Za-z]\d|\d{3})")
_DECIMAL_COMMA = re.compile(r"(?<=\b[^\W\d_]\d\d),(?=\d{1,2}\b)")
_MARKS = re.compile(r"\(?(?:[AGVZ][LRB]?|[LRB][AGVZ]?)\)?", re.IGNORECASE)
BLANKS = frozenset(("NA", "N/A", "NAN", "NULL", "NONE", "\\N", "#N/A", "<NA>"))
# Russian and Greek keyboards have letters that look the same.
_LATIN = str.maketrans("АВСЕНКМОРТХУΑΒΕΖΗΙΚΜΝΟΡΤΥΧ", "ABCEHKMOPTXYABEZHIKMNOPTYX")


class Code(NamedTuple):
    text: str
    """As it was typed, without any mark that stood apart from it."""
    version: int = UNKNOWN_VERSION
    """9 or 10, if the file says."""
    ruled_out: bool = False

    def written(self) -> str:
        """So that it is read back as this code, whatever else the file holds."""
        prefix = {9: "ICD9:", 10: "ICD10:", ANOTHER_SYSTEM: "OTHER:"}.get(self.version, "")
        needless = self.version == 10 and normalize_code(self.text)[:1] not in "EV0123456789"
        return f"{'' if needless else prefix}{self.text}{' A' * self.ruled_out}"


def normalize_code(code: str) -> str:
    """A code in Latin capitals, without its dot or any dagger, asterisk or dash."""
    plain = code.strip().upper().replace(".", "").strip("†‡*+!-–()/ ")
    return plain[0].translate(_LATIN) + plain[1:] if plain[1:2].isdigit() else plain


def icd_version(said: str) -> int | None:
    """Of `9`, `ICD-10-GM` and the like. None if it is neither version."""
    found = _VERSION.fullmatch(re.sub(r"[\W_]+", "", said).lower())
    return int(found[1]) if found else None


def parse_codes(cell: str, version: int, is_own: Callable[[str], bool]) -> Iterator[Code]:
    """`is_own` knows the codes that have no usual shape: a clinic's own, or a study's labels."""
    cell = unicodedata.normalize("NFKC", cell).strip()
    for piece in [cell] if is_own(cell) else _BETWEEN.split(_DECIMAL_COMMA.sub(".", cell)):
        if is_own(piece := piece.strip()):
            yield Code(piece, version)
        elif piece.upper() not in BLANKS and any(map(str.isalnum, piece)):
            yield from _codes_in_piece(piece, version, is_own)


def _codes_in_piece(piece: str, version: int, is_own: Callable[[str], bool]) -> list[Code]:
    codes: list[Code] = []
    words = _AFTER_A_SIGN.sub(" ", piece).split()
    for place, word in enumerate(words):
        if is_own(word) or any(map(str.isdigit, word)):
            prefix = None if is_own(word) else _PREFIX.match(word)
            said = (icd_version(prefix[1]) or ANOTHER_SYSTEM) if prefix else version
            codes.append(Code(word[prefix.end() :] if prefix else word.rstrip(":"), said))
        elif codes and _MARKS.fullmatch(word) and not _is_description(words[place + 1 :]):
            codes[-1] = _marked(codes[-1], word.upper().strip("()"))
        elif any(map(str.isalpha, word)):
            # What follows a code is its title, whose "B12" or "type 2" is no code.
            return codes or _after_a_title(piece, version)
    return codes


def _is_description(rest: list[str]) -> bool:
    """Whether a lone letter before these words is only the start of a title."""
    return bool(rest) and rest[0].isalpha() and rest[0].islower() and len(rest[0]) > 2


def _after_a_title(piece: str, version: int) -> list[Code]:
    inside = re.findall(r"\(([A-Za-z]\d\d(?:\.\w{1,4})?|[EV]?\d{2,3}\.\d{1,2})\)", piece)
    return [Code(code, version) for code in inside] or [Code(piece, version)]


def _marked(code: Code, marks: str) -> Code:
    """German marks: G, V and Z say how sure, L, R and B which side, and A that it is ruled out."""
    if len(normalize_code(code.text)) == 6 and len(marks) == 1:
        # No German code is that long, so this is ICD-10-CM's seventh character.
        return code._replace(text=code.text + marks)
    return code._replace(ruled_out=code.ruled_out or "A" in marks)


def codes_as_fields(codes: Sequence[Code]) -> dict[str, object]:
    """The fields of a note that give its codes, so that they read back as they are."""
    if len(versions := {code.version for code in codes}) == 1 and versions <= {9, 10}:
        plain = [f"{code.text} A" if code.ruled_out else code.text for code in codes]
        return {"codes": plain, "icd_version": versions.pop()}
    return {"codes": [code.written() for code in codes]}
