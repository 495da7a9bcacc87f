"""Finding the columns of diagnosis codes, and those that give the codes' system or certainty.

A header is read as a run of known words: `Secondary Dx Code 2` is a role, a noun, the word for a
code and a number.
"""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from sponge_core.codes.parsing import ANOTHER_SYSTEM, UNKNOWN_VERSION
from sponge_core.codes.systems import ICD_EDITION, ICD_NAME, holds_diagnoses, system_named
from sponge_core.tables.rows import normalize_headers

_WORDS = {
    "code_system": "(?:code|coding|kodier)(?:system|scheme|set)|vocabulary(?:id)?|terminology"
    "|katalog|kodeverk",
    "certainty": "sicherheit|certainty|certeza|certitude|verification(?:status)?|sikkerhet"
    "|zusatzkennzeichen|достоверность",
    "ruled_out": "(?:is)?(?:ruledout|negated|negation|excluded|refuted)|ausschluss|ausgeschlossen",
    "remark": "system|sistema|système|type?|tipo|тип|вид|versi[oó]n|flag|status|estado|statut|art"
    "|qualifier|assertion|classification",
    "first": "primary|princip(?:ale?|le)|prncpal|princ|prim|pri|main|haupt|hoved|huvud|hoofd"
    "|aktions|pää|основн(?:ой|ого|ое)",
    "further": "secondary|se[ck]undari[oa]s?|secondaires?|secondari[ae]|sec|others?|oth|additional"
    "|otros|associ[ée]s?|reli[ée]|neben|neven|weitere|bi|sivu|сопутствующ(?:ий|ие|его|их|ее)"
    "|осложнени[еяй]",
    "noun": "diagn[oó]stic(?:os?|s)?|diagnos(?:[ie]s|en|er|e|i)?|diagnoosi|diags?|dgns|dxs?"
    "|диагноз(?:ов|а|ы)?|діагноз|comorbidit(?:y|ies)|tilstand(?:er)?",
    "icd": rf"(?:{ICD_NAME}|i(?=9|10))(?P<version>9|10)?{ICD_EDITION}?s?",
    "code": "codes?|c[oó]digos?|codice|cod|cd|kod(?:er|es|e)?|koodi|коды?|шифр|schlüssel|ccsr",
    "filler": "discharge|final|entlass(?:ungs)?|заключительный|клинический|list|all|del?|du|по|of",
    "number": r"\d{1,3}(?!\d)",
}
_WORD = "|".join(f"(?P<{kind}>{words})" for kind, words in _WORDS.items())
_HEADER = re.compile(f"(?:{_WORD}){{1,6}}")
_QUALIFIERS = ("code_system", "certainty", "ruled_out", "remark")
# The short names of German, French, Swedish and US abstracts, which may well mean something else.
_ABBREVIATION = re.compile(r"(?:hd|nd|dp|dr|das?|pdx|sdx|odx|hdia|bdia)\d{0,2}")
_PHRASES_HEADER = re.compile(
    r"(?:term|phrase|(?:primary|principal|main|secondary|other)?(?:dx|diag|diagnos[ie]s|diagnose)"
    r"(?:text|term|freetext)?)s?\d{0,3}"
)


class Header(NamedTuple):
    """What a header that is made of known words says about its column."""

    kinds: frozenset[str] = frozenset()
    """The keys of `_WORDS` that it has."""
    slot: tuple[str, int] = ("", 0)
    """Which of a row's diagnoses it is about: a role or blank, and a number or 0."""
    version: int = UNKNOWN_VERSION

    @property
    def qualifier(self) -> str | None:
        """What the column says about codes, if it holds none itself."""
        return next((kind for kind in _QUALIFIERS if kind in self.kinds), None)

    @property
    def names_codes(self) -> bool:
        """Whether the header says that it has codes, and not only diagnoses."""
        return bool(self.kinds & {"icd", "code"})

    @property
    def names_diagnoses(self) -> bool:
        """Whether the header speaks of diagnoses or of codes."""
        return self.names_codes or "noun" in self.kinds


class Qualifier(NamedTuple):
    """A column that gives the system or the certainty of the codes in another."""

    place: int
    kind: str
    """One of `_QUALIFIERS`, or `icd_version`."""
    about_codes: bool = True
    """Whether the header leaves no doubt that a 9 or a 10 in the column is an ICD version."""


class CodeColumn(NamedTuple):
    """A column of codes, with what its header and other columns say about them."""

    place: int
    version: int = UNKNOWN_VERSION
    system: str = ""
    may_be_titles: bool = False
    """Whether another column has the codes, so that words in this one are only their titles."""
    is_numbered: bool = False
    qualifiers: tuple[Qualifier, ...] = ()


@lru_cache(maxsize=4096)
def read_header(name: str) -> Header:
    """Read a normalized header. One with any unknown word says nothing."""
    if not (found := _HEADER.fullmatch(name)):
        return Header()
    role = next((role for role in ("first", "further") if found[role]), "")
    kinds = frozenset(kind for kind in _WORDS if found[kind])
    return Header(kinds, (role, int(found["number"] or 0)), int(found["version"] or 0))


def diagnosis_places(names: Sequence[str], with_phrases: bool) -> dict[int, bool]:
    """Return the columns of diagnoses by normalized header, and whether each may hold titles."""
    headers = {
        place: header
        for place, header in enumerate(map(read_header, names))
        if header.names_diagnoses and not header.qualifier and not _is_icd11(names, place)
    }
    if "codes" in names:
        # The plain name wins over its synonyms, but a principal or numbered diagnosis adds to it.
        headers = {p: h for p, h in headers.items() if names[p] == "codes" or h.slot != ("", 0)}
    coded = {header.slot for header in headers.values() if header.names_codes}
    has_others = bool(coded) or any(header.slot[1] for header in headers.values())
    places = {
        place: not header.names_codes
        and (header.slot in coded or (header.slot == ("", 0) and has_others))
        for place, header in headers.items()
    }
    short = [place for place, name in enumerate(names) if _ABBREVIATION.fullmatch(name)]
    places |= dict.fromkeys(short, True) if places or len(short) > 1 else {}
    if not places:
        places = {p: False for p, name in enumerate(names) if re.fullmatch(r"labels?\d{0,3}", name)}
    if with_phrases:
        places |= dict.fromkeys(phrase_places(names), False)
    return dict(sorted(places.items()))


def phrase_places(names: Sequence[str]) -> list[int]:
    """Return the columns of diagnoses in words, which a term model reads, by normalized header."""
    return [place for place, name in enumerate(names) if _PHRASES_HEADER.fullmatch(name)]


def code_columns(
    names: Sequence[str], free: Sequence[str], fields: Mapping[str, list[int]], with_phrases: bool
) -> list[CodeColumn]:
    """Return a table's columns of codes.

    `fields` has the places of the columns that are found already, and `free` the normalized
    headers of those that the user did not choose.
    """
    places = dict.fromkeys(fields.get("codes", ()), False) or diagnosis_places(free, with_phrases)
    places = places or dict.fromkeys(other_system_places(names), False)
    normalized, columns = normalize_headers(names), []
    # In icd1, icd2, … the ninth and the tenth column name no version.
    counts_up = "icd1" in normalized
    for place, may_be_titles in places.items():
        header = read_header(normalized[place])
        system = "" if counts_up else system_named(names[place]) or ""
        version = ANOTHER_SYSTEM if system else UNKNOWN_VERSION if counts_up else header.version
        qualifiers = _qualifiers(header, free, fields)
        is_numbered = bool(header.slot[1])
        columns.append(CodeColumn(place, version, system, may_be_titles, is_numbered, qualifiers))
    return columns


def other_system_places(names: Sequence[str]) -> list[int]:
    """Return the columns whose headers name another system of diagnoses, such as SNOMED CT."""
    systems = (system_named(name) if len(name) < 100 else None for name in names)
    return [place for place, system in enumerate(systems) if system and holds_diagnoses(system)]


def _is_icd11(names: Sequence[str], place: int) -> bool:
    return bool(re.search(rf"{ICD_NAME}11", names[place])) and not any(
        re.search(rf"{ICD_NAME}0?1$", name) for name in names
    )


def _qualifiers(
    column: Header, free: Sequence[str], fields: Mapping[str, list[int]]
) -> tuple[Qualifier, ...]:
    """Return the columns that qualify every code of a row, and then those for this column alone."""
    chosen = [kind for kind in ("icd_version", "code_system", "certainty") if kind in fields]
    qualifiers = [Qualifier(fields[kind][0], kind) for kind in chosen]
    role, number = column.slot
    for slots in ({("", 0)}, {column.slot, (role, 0), ("", number)} - {("", 0)}):
        for place, header in enumerate(map(read_header, free)):
            kind = header.qualifier
            is_taken = kind in chosen or place in fields.get("icd_version", ())
            if kind and header.slot in slots and not is_taken:
                qualifiers.append(Qualifier(place, kind, header.names_diagnoses))
    return tuple(qualifiers)
