"""Finding the columns that hold a note's text, id, patient and other plain fields."""

from collections.abc import Mapping, Sequence

from sponge_core.data.read_options import ReadOptions
from sponge_core.errors import InputError
from sponge_core.tables.rows import normalize_header, normalize_headers

Headers = Mapping[str, Sequence[str]]
"""Each field's usual headers, in groups. An earlier group wins, and two in one are ambiguous."""

USUAL_HEADERS: Headers = {
    "id": ("id", "noteid documentid docid reportid", "filename file articleid caseid recordid"),
    "patient_id": (
        "patientid",
        "subjectid personid patid mrn patientnumber",
        "patient subject pid",
    ),
    "text": (
        "text",
        "notetext documenttext reporttext clinicalnote clinicaltext fulltext texto testo текст",
        "note notes report narrative dischargesummary",
    ),
    "split": ("split", "fold subset"),
    "language": ("language", "lang"),
    "icd_version": ("icdversion", "codeversion"),
}
_OTHER_LANGUAGES = {
    "id": "dokumentid dokumentnr briefid iddocumento idinforme iddocument notatid",
    "patient_id": "patientno patientnr patientenid patientennr patientennummer patnr idpaciente "
    "pacienteid nhc paciente idpatient ipp idpaziente pasientid pasientnr potilasid idпациента "
    "пациент",
    "text": "texte tekst teksti freitext brieftext befundtext arztbrief entlassbrief epikrise "
    "epikris befund informe compterendu journaltext journaltekst journalnotat эпикриз",
}
ALL_HEADERS: Headers = {
    key: (*groups, *_OTHER_LANGUAGES.get(key, "").split()) for key, groups in USUAL_HEADERS.items()
}
_VISIT_HEADERS = (
    "hadmid encounter encounterid encid visit visitid visitno visitnumber visitoccurrenceid "
    "admissionid stayid episode episodeid spellid csn patenccsnid fall fallid fallnr fallnummer "
    "episodio idepisodio sejour séjour idsejour nda kontaktid vårdtillfälle случай date notedate "
    "chartdate charttime visitdate encounterdate admitdate admissiondate dischargedate datum "
    "fecha dato дата"
)


def has_usual_header(key: str, names: Sequence[str], usual: Headers) -> bool:
    """Return whether one of these normalized headers is usual for a field."""
    return any(name in group.split() for group in usual.get(key, ()) for name in names)


def find_fields(
    names: Sequence[str], reading: ReadOptions, usual: Headers, where: str
) -> tuple[dict[str, list[int]], list[str]]:
    """Return the places of each field's columns: those that the user chose, or else the usual.

    Also return the normalized headers, with a blank for each that the user chose.
    """
    places = {
        key: [place for header in headers for place in _places_of(header, names)]
        for key, headers in reading.columns.items()
    }
    taken = {place for key in places.keys() - {"join", "group"} for place in places[key]}
    free = ["" if place in taken else name for place, name in enumerate(normalize_headers(names))]
    for key, groups in usual.items():
        if not places.get(key):
            by_group = ([p for p, name in enumerate(free) if name in g.split()] for g in groups)
            places[key] = next(filter(None, by_group), [])
            if len(places[key]) > 1:
                raise _ambiguous(where, key, names[places[key][0]], names[places[key][1]])
    if free.count("codes") > 1 and "codes" not in reading.columns:
        raise _ambiguous(where, "codes", "codes", "codes")
    return {key: columns for key, columns in places.items() if columns}, free


def visit_columns(names: Sequence[str]) -> list[int]:
    """Return the columns that tell one visit of a patient from another, by normalized header."""
    return [place for place, name in enumerate(names) if name in _VISIT_HEADERS.split()]


def _places_of(header: str, names: Sequence[str]) -> list[int]:
    """Return the columns with exactly this header, or else those that normalize to the same."""
    exact = [place for place, name in enumerate(names) if name == header]
    normalized = enumerate(normalize_headers(names))
    return exact or [place for place, name in normalized if name == normalize_header(header)]


def _ambiguous(where: str, key: str, first: str, second: str) -> InputError:
    both = f"two columns are called '{first}'" if first == second else f"'{first}' and '{second}'"
    fix = "Rename one" if first == second else f"Choose with `columns` (--column {key}={first})"
    return InputError(f"{where}: {both}, and either could be the '{key}'. {fix}.")
