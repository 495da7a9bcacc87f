"""Finding the columns of diagnosis codes, and those that give the codes' system or certainty.

A header is read as a run of known words: `Secondary Dx Code 2` is a role, a noun, the word for a
code and a number.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from sponge_core.codes.parsing import ANOTHER_SYSTEM, UNKNOWN_VERSION
from sponge_core.codes.systems import ICD_EDITION, ICD_NAME, holds_diagnoses, system_named
from sponge_core.tables.rows import normalize_headers

_WORDS = {
    "code_system": "(?:code|coding|kodier)(?:system|scheme|set)|vocabulary(?:id)?|terminology"
    "|katalog|kodeverk",
    "certainty": "sicherheit|certainty|certeza|certitude|verification(?:status)?|sikkerhet"
    "|zusatzkennzeichen|qualifizierung|(?<=diag)sich|достоверность",
    "ruled_out": "(?:is)?(?:ruledout|negated|negation|excluded|refuted)|ausschluss|ausgeschlossen",
    "confirmed": r"(?:is)?(?:confirmed|gesichert|bestätigt|confirmad[oa])(?=\d*$)",
    "remark": "system|sistema|système|type?|tipo|тип|вид|versi[oó]n|flag|status|estado|statut|art"
    "|qualifier|assertion|[ck]lassifi[ck]ation|nomenclature|scheme|coding|state|статус",
    "first": "primary|princip(?:ale?|le)|prncpal|princ|prim|pri|main|haupt|hoved|huvud|hoofd"
    "|hd|dp|pdx|hdia|aktions|pää|основн(?:ой|ого|ое)|g[łl][óo]wne|zasadnicze"
    "|hlavn[ií]|主要?|first(?=d[ix])",
    "further": "secondary|se[ck]und[aá]ri[oa]s?|secondaires?|secondari[ae]|sec|others?|oth"
    "|additional|(?:second|third|fourth|fifth)(?=d[ix])|otros|associ[ée]s?|reli[ée]|neben|neven"
    "|weitere|bi|sivu|сопутствующ(?:ий|ие|его|их|ее)"
    "|осложнени[еяй]|nd|das|sdx|odx|bdia|wsp[óo][łl]istniej[ąa]ce|vedlej[šs][ií]|其他|次要|副",
    "noun": "diagn[oó]stic(?:os?|s)?|diagnos(?:[ie]s|en|er|e|i)?|diagnoosi|diags?|dgns|dxs?"
    "|диагноз(?:ов|а|ы)?|діагноз|comorbidit(?:y|ies)|tilstand(?:er)?|rozpoznani[ae]|diagn[óo]z[ay]"
    "|诊断|診断|(?:(?<=main)|(?<=other)|(?<=primary)|(?<=secondary))conditions?",
    "icd": rf"(?:(?!cid(?!\d|pri|sec))(?:{ICD_NAME})|i(?=(?:9|10)dx))"
    rf"(?P<version>9|10)?{ICD_EDITION}?s?",
    "code": "codes?|c[oó]digos?|codice|kod(?:er|es|e)?|koodi|коды?|шифр|编码|schlüssel|ccsr"
    r"|co?d(?=d[ix])|(?<=[a-z]{2})co?d|(?<=9|0)cd",
    "filler": "discharge|final|entlass(?:ungs)?|заключительный|клинический|list|all|del?|du|по|of"
    "|c(?=diag)|source(?=vocab)|condition(?=status)|(?<=status)sourcevalue"
    "|(?<=system)(?:name|ur[il]|oid)",
    "number": r"\d{1,3}(?!\d)",
}
_WORD = "|".join(f"(?P<{kind}>{words})" for kind, words in _WORDS.items())
_HEADER = re.compile(f"(?:{_WORD}){{1,6}}")
ANY_SLOT = ("", 0)
"""The `Header.slot` of a column that is about all of a row's diagnoses, not a particular one."""
_QUALIFIERS = ("code_system", "certainty", "ruled_out", "confirmed", "remark")
# The short names of German, French, Swedish and US abstracts, which may well mean something else.
_ABBREVIATION = re.compile(r"(?:hd|nd|dp|das|pdx|sdx|odx|hdia|bdia)\d{0,2}")
_PHRASES_HEADER = re.compile(
    r"(?:term|phrase|(?:primary|principal|main|secondary|other)?(?:dx|diag|diagnos[ie]s|diagnose)"
    r"(?:text|term|freetext)?)s?\d{0,3}"
)


class Header(NamedTuple):
    """What a header that is made of known words says about its column."""

    kinds: frozenset[str] = frozenset()
    """The keys of `_WORDS` that it has."""
    slot: tuple[str, int] = ANY_SLOT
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
    slot: tuple[str, int] = ANY_SLOT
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
    if not any(name.startswith("secondd") for name in names):
        # With no second diagnosis beside it, `first_diagnosis` is as likely to be a date.
        headers = {p: h for p, h in headers.items() if not names[p].startswith("firstd")}
    if "codes" in names:
        # The plain name wins over its synonyms, but a principal or numbered diagnosis adds to it.
        headers = {p: h for p, h in headers.items() if names[p] == "codes" or h.slot != ANY_SLOT}
    elif any("icd" in header.kinds for header in headers.values()):
        # Beside an ICD column, `Código` or `Код` is likely the record's number.
        english = ("code", "ccsr")
        headers = {p: h for p, h in headers.items() if h.kinds != {"code"} or names[p] in english}
    places = {place: _may_be_titles(header, headers.values()) for place, header in headers.items()}
    if "code" in names and any(header.version == 10 for header in headers.values()):
        # Numbers in `code` are then keys, and would pass for ICD-9 codes.
        places |= {place: True for place in places if names[place] == "code"}
    short = [p for p, n in enumerate(names) if _ABBREVIATION.fullmatch(n) or _is_french(n, names)]
    has_plain = any(header.slot == ANY_SLOT for header in headers.values())
    places |= dict.fromkeys(short, has_plain) if places or len(short) > 1 else {}
    if not places:
        places = {p: False for p, name in enumerate(names) if re.fullmatch(r"labels?\d{0,3}", name)}
    if with_phrases:
        places |= dict.fromkeys(phrase_places(names), False)
    return dict(sorted(places.items()))


def _is_french(name: str, names: Sequence[str]) -> bool:
    """Return whether `DR` or `DA1` is a related or associated diagnosis, as it is beside `DP`."""
    return "dp" in names and re.fullmatch(r"d[ra]\d{0,2}", name) is not None


def _may_be_titles(header: Header, headers: Collection[Header]) -> bool:
    """Return whether another column may hold the codes of this column's diagnoses."""
    if header.names_codes:
        return False
    if header.slot == ANY_SLOT and any(other.slot == ("", 1) for other in headers):
        return True
    same = (header.slot, ANY_SLOT, *([("first", 0)] if header.slot == ANY_SLOT else ()))
    return any(other.names_codes and other.slot in same for other in headers)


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
        qualifiers = _qualifiers(place, header, free, fields)
        columns.append(CodeColumn(place, version, system, may_be_titles, header.slot, qualifiers))
    return columns


def other_system_places(names: Sequence[str]) -> list[int]:
    """Return the columns whose headers name another system of diagnoses, such as SNOMED CT."""
    systems = (system_named(name) if len(name) < 100 else None for name in names)
    return [place for place, system in enumerate(systems) if system and holds_diagnoses(system)]


def _is_icd11(names: Sequence[str], place: int) -> bool:
    """Return whether `icd11` names ICD-11, and not the eleventh of `icd1`, `icd2` and so on."""
    return bool(re.search(rf"{ICD_NAME}11", names[place])) and not any(
        re.search(rf"{ICD_NAME}0?1$", name) for name in names
    )


def _qualifiers(
    place: int, column: Header, free: Sequence[str], fields: Mapping[str, list[int]]
) -> tuple[Qualifier, ...]:
    """Return the columns that qualify a column of codes. Its own outrank those for a whole row."""
    chosen = [kind for kind in ("icd_version", "code_system", "certainty") if kind in fields]
    role, number = column.slot
    own_slots = {column.slot, (role, 0), ("", number)} - {ANY_SLOT}
    # Where a header occurs twice, the next one to the right belongs to this column.
    by_name = {free[p]: p for p in (*range(place), *range(len(free) - 1, place, -1))}
    headers = {p: read_header(name) for name, p in by_name.items()}
    headers = {p: h for p, h in headers.items() if p not in fields.get("icd_version", ())}
    own_kinds = {header.qualifier for header in headers.values() if header.slot in own_slots}
    found = (
        Qualifier(p, kind, header.names_diagnoses)
        for p, header in headers.items()
        if (kind := header.qualifier) and kind not in chosen
        if header.slot in own_slots or (header.slot == ANY_SLOT and kind not in own_kinds)
    )
    return (*(Qualifier(fields[kind][0], kind) for kind in chosen), *found)
