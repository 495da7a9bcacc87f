"""Telling which coding system a code belongs to, by the system's name or by the code's shape."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from sponge_core.codes.parsing import ANOTHER_SYSTEM


class _System(NamedTuple):
    holds: str
    names: str
    """A pattern for the system's name, as a cell, a header or a FHIR `system` gives it."""
    shape: str = ""
    """A pattern for codes that can be told from ICD-9 and ICD-10 by their shape alone."""


_DIAGNOSES, _PROCEDURES = "diagnoses", "procedures"
_SYSTEMS = {
    "SNOMED CT": _System(
        _DIAGNOSES,
        r"(?:http://)?snomed(?:\.info/sct|[ _-]?ct(?:_us)?)?|sct(?:id)?",
        r"[1-9]\d{2,14}[01]0\d",
    ),
    "ICPC": _System(_DIAGNOSES, r"(?:icpc|ciap|cisp)(?:[ _-]?[123][a-z]?)?"),
    "Read": _System(
        _DIAGNOSES, r"read[ _-]?(?:v?[23]|codes?)|read(?=:|$)|ctv3", r"[A-Z\d]{3}\.\.(?:\d\d)?"
    ),
    "ICD-O": _System(
        "the morphology of tumours",
        r"(?:icd|cie|cim)[ _-]?o(?:[ _-]?3)?|morpholog(?:y|ie)",
        r"(?:M[ -]?)?[89]\d{3}/[0-369]|M-?[89]\d{3}[0-369]",
    ),
    "ATC": _System("drugs", r"atc", r"[A-V]\d\d[A-W][A-Z](?:\d\d)?"),
    "RxNorm": _System("drugs", r"rxnorm|ndc"),
    "LOINC": _System("tests", r"loinc", r"\d{4,5}-\d"),
    "OPS": _System(_PROCEDURES, r"ops", r"[135689]-\d\d[\da-z](?:\.[\da-z]{1,2})?"),
    "CPT": _System(_PROCEDURES, r"cpt[ _-]?4?|hcpcs", r"\d{4}[FTU]"),
    "ICD-10-PCS": _System(
        _PROCEDURES,
        r"(?:icd[ _-]?10[ _-]?)?pcs",
        r"(?=.*[A-Z])\d[\dA-HJ-NP-Z]{6}|[B-DF-HX][\dA-HJ-NP-Z]{4}Z[\dZ]",
    ),
    "ICD-9 procedure": _System(_PROCEDURES, r"icd[ _-]?9[ _-]?(?:proc(?:edure)?|pcs)"),
    "CCAM": _System(_PROCEDURES, r"ccam", r"[A-Z]{4}\d{3}"),
    "OPCS": _System(_PROCEDURES, r"opcs(?:[ _-]?4)?"),
    "NCSP": _System(_PROCEDURES, r"ncsp|kvå"),
    "DRG": _System("payment groups", r"(?:(?:ms|apr|g)[ _-]?)?drg"),
    "ICD-11": _System(
        _DIAGNOSES, r"(?:icd|cie|cim|мкб)[ _-]?11(?:[ _-]?mms)?", r"[1-9A-S][A-Z]\d\w(?:\.\w\w?)?"
    ),
    "MedDRA": _System(_DIAGNOSES, r"meddra"),
    "UMLS": _System(_DIAGNOSES, r"umls", r"C\d{7}"),
    "MeSH": _System(_DIAGNOSES, r"mesh(?=:|$)", r"D\d{6}"),
    "Orphanet": _System(_DIAGNOSES, r"orpha(?:net|code)?"),
}
SYSTEMS = tuple(_SYSTEMS)
ICD_NAME = r"(?:icd|cie|cim|cid|mkb|мкб|мкх)"
ICD_EDITION = r"(?:cm|gm|am|ca|es|who|se|mc|fr|no|dk)"
_ICD = rf"{ICD_NAME}[ _-]?(?P<version>0?9|10)(?:[ _-]?{ICD_EDITION})?(?:[ _-]?v?20\d\d(?![\d.]))?"
SYSTEM_NAME = "|".join([*(system.names for system in _SYSTEMS.values()), _ICD])
"""A pattern, to be matched without case, for the name of any system that Sponge knows."""

_NAMES = {
    name: re.compile(rf"(?<![^\W_])(?:{system.names})(?![^\W\d_])", re.IGNORECASE)
    for name, system in _SYSTEMS.items()
}
_SHAPES = {name: re.compile(system.shape) for name, system in _SYSTEMS.items() if system.shape}
_ICD_NAMED = re.compile(rf"{_ICD}|^i?(?P<bare>0?9|10)(?:[.,]0+|[ _-]?{ICD_EDITION})?$", re.I)


def system_named(name: str) -> str | None:
    """Return the system other than ICD-9 and ICD-10 that a name, header or address stands for."""
    return next((system for system, names in _NAMES.items() if names.search(name)), None)


def version_named(name: str) -> tuple[int, str] | None:
    """Return the `Code.version` and `Code.system` that a name stands for, if it is a known one."""
    if system := system_named(name):
        return ANOTHER_SYSTEM, system
    match = _ICD_NAMED.search(name)
    return (int(match["version"] or match["bare"]), "") if match else None


def system_of_shape(code: str) -> str | None:
    """Return the system that a code's shape points to. Ask only of a code that ICD lacks."""
    return next((system for system, shape in _SHAPES.items() if shape.fullmatch(code)), None)


def holds_diagnoses(system: str) -> bool:
    """Return whether a system codes diagnoses, and not procedures, drugs or the like."""
    return _SYSTEMS[system].holds == _DIAGNOSES


def system_warnings(counts: Mapping[str, int]) -> list[str]:
    """Say how many codes of each system were ignored, and what to do. A blank name is unknown."""
    sentences = []
    for system, count in sorted(counts.items()):
        if system and not holds_diagnoses(system):
            holds = _SYSTEMS[system].holds
            sentences.append(f"{system} codes, for {holds} and not diagnoses, ignored: {count}.")
        else:
            sentences.append(
                f"Codes of {system or 'another system'}, not ICD-9 or ICD-10, ignored: {count}. "
                "Export ICD codes, or give a table with the columns code and category (a category "
                "or an ICD-10 code) as `own_codes` (--own-codes)."
            )
    return sentences
