"""Reading a cell that gives the system or the certainty of the codes beside it."""

import re
from functools import lru_cache
from typing import NamedTuple

from sponge_core.codes.grammar import RULED_OUT, SUSPECTED
from sponge_core.codes.oids import YEARLY_OIDS, plain_system, without_oid
from sponge_core.codes.parsing import ANOTHER_SYSTEM, UNKNOWN_VERSION, icd_version
from sponge_core.codes.systems import ICD_NAME, version_named
from sponge_core.codes.who import Edition, edition_named
from sponge_core.placeholders import is_placeholder

_CERTAINTIES = {
    "A": rf"{RULED_OUT}|ausschlussdiagnose|exclu(?:e|id[oa])?|absent|negative"
    r"|deleted|erroneous|cancell?ed|storniert",
    "V": rf"{SUSPECTED}|verdachtsdiagnose|suspect|provisional|presumed|differential|unconfirmed"
    r"|предварительный",
    "Z": r"zustand nach|z\. ?n\.",
    "": r"confirm[eéa]\w*|gesichert\w*|certain|definit\w+|final|present|positive|active|sikker"
    r"|bekreftet|подтвержд[её]н\w*|заключительный",
}
_CERTAINTY_WORDS = {
    mark: re.compile(rf"(?:[AGVZ]\W+)?(?:{words})(?:\W.*)?", re.IGNORECASE)
    for mark, words in _CERTAINTIES.items()
}
_LETTER = re.compile(r"(?i)[LRB]?([AGVZ])[LRB]?")
_YES = re.compile(r"(?i)1(?:\.0)?|x|y|yes|t|true|j|ja|wahr|s[ií]|oui|да")
_NO = re.compile(r"(?i)0(?:\.0)?|n|no|f|false|nein|falsch|non|нет")
_LOCAL = re.compile(r"(?i)local|lokal|intern(?:al)?|custom")
# PCORnet's abbreviation, and the names under which Denmark and Sweden publish ICD-10.
_MORE_NAMES = {"sm": "SNOMED", "11": "ICD-11", "sks": "ICD-10", "ksh97": "ICD-10"}


class Qualities(NamedTuple):
    """The system and certainty that a qualifying cell gives to codes. Any field may be unset."""

    version: int = UNKNOWN_VERSION
    system: str = ""
    mark: str = ""
    """A for ruled out, V for suspected, or Z for past."""
    edition: Edition | None = None


@lru_cache(maxsize=1024)
def qualities_in(cell: str, kind: str, about_codes: bool) -> Qualities | None:
    """Read a short cell of a `Qualifier` column. Return None if it is not understood."""
    if not cell or is_placeholder(cell):
        return Qualities()
    if kind == "ruled_out":
        return Qualities(mark="A" if _YES.fullmatch(cell) else _certainty(cell) or "")
    if kind == "confirmed" and (_YES.fullmatch(cell) or _NO.fullmatch(cell)):
        return Qualities(mark="V" if _NO.fullmatch(cell) else "")
    if kind in ("certainty", "confirmed"):
        mark = letter[1].upper() if (letter := _LETTER.fullmatch(cell)) else _certainty(cell)
        return None if mark is None else Qualities(mark=mark.replace("G", ""))
    named = _system(cell) if about_codes or kind != "remark" or not cell.isdigit() else None
    if named or kind == "icd_version":
        return named
    if kind == "code_system":
        return Qualities() if re.fullmatch(ICD_NAME, cell.lower()) else Qualities(ANOTHER_SYSTEM)
    # A column such as `type` or `status` may be about anything, so only plain words count.
    return Qualities(mark=_certainty(cell) or "")


def _certainty(cell: str) -> str | None:
    return next((mark for mark, words in _CERTAINTY_WORDS.items() if words.fullmatch(cell)), None)


def _system(cell: str) -> Qualities | None:
    if plain_system(cell).startswith(YEARLY_OIDS):
        return Qualities()  # Only the code's shape tells whether it is ICD-10.
    name = without_oid(_MORE_NAMES.get(cell.lower(), cell))
    version, system = version_named(name) or (icd_version(name), "")
    if version:
        return Qualities(version, system, edition=edition_named(name))
    return Qualities(ANOTHER_SYSTEM) if _LOCAL.fullmatch(name) else None
