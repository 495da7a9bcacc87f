"""Sets of codes as a table's cell writes them: lists, ranges and wildcards, with exceptions."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from typing import Literal, NamedTuple

from sponge_core.codes.ccsr import default_map
from sponge_core.codes.parsing import LATIN_LETTERS
from sponge_core.errors import InputError

System = Literal[9, 10, "ccsr"]

DASH = re.compile(r"\s*(?:[-‐-―−]+|\.\.+|\b(?:TO|THRU|THROUGH|BIS)\b)\s*")
_EXCEPT = re.compile(r"\b(?:EXCEPT|EXCLUDING|EXCL|NOT|WITHOUT)\b[.:]?")
_SEPARATOR = re.compile(r"""(?:[\s,;|/+&()\[\]'"]|\b(?:AND|OR)\b)+""")
_NAMED_VERSION = re.compile(r"\bICD-?(9|10)(?:-?CM)?:\s*")
_OPEN_END = re.compile(r"\.[-‐-―−]|(?<=\d)[-‐-―−](?=\s*(?:$|[,;|]))")
_LAST_WILDCARDS = re.compile(r"(?<=[\d.])[X*%?_.]+$|(?<=[A-Z])\.?[*%]$")
_WILDCARD = re.compile(r"(?<=[\d.])X|[?_]")
# Ukrainian, Serbian and Macedonian keyboards have three more letters that look like Latin ones.
_LATIN = LATIN_LETTERS | str.maketrans("ІЈЅ", "IJS")
# A whole code, and the start of one that a * or % completes.
_SHAPES: dict[System, tuple[str, str]] = {
    "ccsr": (r"[A-Z]{3}\d{3}", r"[A-Z]{3}\d{0,2}"),
    10: (r"[A-Z]\d[\dAB](\.?\w{1,4})?", r"[A-Z]\d?"),
    9: (r"(\d{3}|V\d\d|E[089]\d\d)(\.?\d\d?)?", r"\d\d?"),
}
# ICD-10-CM's tabular list does not keep these stems in alphabetical order.
_FOLLOWS = {"C4A": "C43", "C7A": "C75", "C7B": "C75", "D3A": "D36", "M1A": "M08", "Z3A": "Z36"}


class Span(NamedTuple):
    """The normalized codes from `first` to `last`, and those below them."""

    system: System | None
    """None if the codes fit both versions of ICD."""
    first: str
    last: str
    shape: str = ""
    """A regular expression that a code's start must match, for a wildcard inside a code."""
    is_plain: bool = False
    """Whether it was written as one code, with no wildcard."""

    def covers(self, code: str) -> bool:
        """Return whether the span holds a code of its system."""
        if self.first == self.last:
            return code.startswith(self.first) and bool(re.match(self.shape, code))
        # A short code is held if its lowest and its highest completion are.
        return self._holds(code.ljust(len(self.first), "0"), code.ljust(len(self.last), "9"))

    def touches(self, stem: str) -> bool:
        """Return whether the span may hold codes that start with these three characters."""
        return stem in (self.first[:3], self.last[:3]) or self.covers(stem)

    def _holds(self, lowest: str, highest: str) -> bool:
        above_first = _position(self.first) <= _position(lowest)
        return above_first and _position(highest[: len(self.last)]) <= _position(self.last)


class CodeSet(NamedTuple):
    """The codes that lie in some of `spans`, and in none of `exceptions`."""

    spans: tuple[Span, ...] = ()
    exceptions: tuple[Span, ...] = ()

    def covers(self, code: str, system: System) -> bool:
        """Return whether the set holds a normalized code."""
        inside, excepted = (any(s.system == system and s.covers(code) for s in g) for g in self)
        return inside and not excepted

    def in_version(self, version: System) -> "CodeSet":
        """Return the set with those codes that fit both versions of ICD taken to be of one."""
        return CodeSet(*(tuple(s._replace(system=s.system or version) for s in g) for g in self))


def parse_code_sets(cells: Iterable[str]) -> dict[str, CodeSet]:
    """Return the set that each cell of a table writes. Any other text gives an empty set.

    A code that fits both versions of ICD is read like the rest of its cell, or else of the table.
    """
    sets = {cell: _parse_cell(cell) for cell in cells}
    of_table = _only_version(span for codes in sets.values() for span in codes.spans)
    return {
        cell: codes.in_version(_only_version(codes.spans) or of_table or 10)
        for cell, codes in sets.items()
    }


def has_categories(sets: Iterable[CodeSet]) -> bool:
    """Return whether any of the sets names CCSR categories."""
    return any(span.system == "ccsr" for codes in sets for span in codes.spans)


def _only_version(spans: Iterable[Span]) -> System | None:
    versions = {span.system for span in spans if span.system in (9, 10)}
    return versions.pop() if len(versions) == 1 else None


def _parse_cell(cell: str) -> CodeSet:
    text = _NAMED_VERSION.sub(r"\1:", unicodedata.normalize("NFKC", cell).upper())
    text = DASH.sub("-", _OPEN_END.sub("*", text))
    groups = []
    for part in _EXCEPT.split(text, maxsplit=1):
        spans = [_parse_span(word, cell) for word in _SEPARATOR.split(part) if word]
        if not all(spans):
            return CodeSet()
        groups.append(tuple(filter(None, spans)))
    return CodeSet(*groups)


def _parse_span(word: str, cell: str) -> Span | None:
    version, _, word = word.rpartition(":")
    low, dash, high = word.partition("-")
    first = _parse_code(low, version)
    if not (first and dash):
        return first
    if not (last := _parse_code(_in_full(high, low), version)) or first.shape or last.shape:
        return None
    system = first.system or last.system
    if system is None and re.fullmatch(r"E[89]\d\d", low):
        # Ranges such as E880-E888 are the usual way to name ICD-9's external causes.
        system = 9
    span = Span(system, first.first, last.last)
    if last.system in (None, system) and (span.covers(span.first) or span.covers(span.last)):
        return span
    if low.isdecimal():
        return None  # Local codes are often numbers with a dash in them.
    raise InputError(
        f"'{cell}' has a range that holds no code. Write two codes of one system, the lower first."
    )


def _in_full(high: str, low: str) -> str:
    """Complete a range's end that leaves out its start, as in `I20-25` and `I20.0-9`."""
    stem, dot, _ = low.partition(".")
    if dot and re.fullmatch(r"\.\d+|\d", high):
        return f"{stem}.{high.lstrip('.')}"
    letters = re.split(r"\d", low)[0]
    is_like_low = len(letters + high.partition(".")[0]) == len(stem)
    return letters + high if high[:1].isdecimal() and is_like_low else high


def _parse_code(word: str, version: str) -> Span | None:
    """Parse one code, which may have wildcards."""
    word = word.translate(_LATIN).rstrip("†‡!")
    # A last X that is ICD-10-CM's own filler stands for a character, as one inside a code does.
    is_filled = word.endswith("X") and word.replace(".", "") in _filled_prefixes()
    written = word if is_filled else _LAST_WILDCARDS.sub("", word)
    example = _WILDCARD.sub("0", written)
    systems = [
        system
        for system, (whole, start) in _SHAPES.items()
        if version in ("", str(system))
        if re.fullmatch(whole, example) or (word[-1:] in "*%" and re.fullmatch(start, example))
    ]
    if not systems:
        return None
    shape = _WILDCARD.sub(".", written.replace(".", ""))
    prefix = shape.partition(".")[0]
    system = systems[0] if len(systems) == 1 else None
    return Span(system, prefix, prefix, shape if shape != prefix else "", word == example)


@cache
def _filled_prefixes() -> set[str]:
    codes = default_map().categories
    return {code[: end + 1] for code in codes for end in range(3, len(code)) if code[end] == "X"}


def _position(code: str) -> str:
    """Return a key that sorts codes as ICD-10-CM lists them."""
    return f"{_FOLLOWS[code[:3]]}~{code}" if code[:3] in _FOLLOWS else code
