"""Telling from a code system's name whether its codes are ICD-10, ICD-9-CM or neither.

The name is a FHIR `Coding.system` (a URL or an OID) or an OMOP `vocabulary_id`. It may also tell
the edition of ICD-10.
"""

import re
from collections.abc import Mapping
from functools import lru_cache

from sponge_core.codes.icd10 import WHO_LENGTH
from sponge_core.codes.parsing import ANOTHER_SYSTEM, icd_version, normalize_code
from sponge_core.codes.systems import system_named
from sponge_core.codes.who import Edition, edition_named
from sponge_core.errors import InputError

_WHO_OID, _CM_OID = "2.16.840.1.113883.6.3", "2.16.840.1.113883.6.90"
# An OID also stands for those below it, which are its yearly editions and translations.
_VERSION_OF_OID = {
    _WHO_OID: 10,  # WHO, and below it the Netherlands
    _CM_OID: 10,  # United States
    "2.16.840.1.113883.6.135": 10,  # Australia
    "2.16.840.1.113883.11.19436": 10,  # Canada
    "1.2.208.176.2.4.12": 10,  # Denmark
    "1.2.246.537.6.1": 10,  # Finland
    "2.16.578.1.12.4.1.1.7110": 10,  # Norway
    "1.2.643.5.1.13.13.11.1005": 10,  # Russia
    "1.2.752.116.1.1.1.1.3": 10,  # Sweden
    "2.16.756.5.30.1.126.3.2": 10,  # Switzerland
    "2.16.840.1.113883.6.2": 9,
    "2.16.840.1.113883.6.42": 9,
    "2.16.840.1.113883.6.103": 9,
}
# Germany and Austria give each year's ICD-10 a new OID, among those of their other code systems.
_YEARLY_OIDS = ("1.2.276.0.76.5.", "1.2.40.0.34.5.")
_PLAINLY_ICD10 = re.compile(r"[A-Z]\d\d(\.\d\d?)?(?![\w.])")
_ICD10_NAME = re.compile(r"(?:icd|cie|cim|cid|mkb|mkn|rhk)[-_]?10(?!.*pcs)|\bkcd[-_]?\d")
_ICD9_NAME = re.compile(r"icd[-_]?9(?!.*proc)")
_SNOMED_OID = "2.16.840.1.113883.6.96"


class CodeSystems:
    """The ICD version of each code system, by the user's `code_systems` first and then by name."""

    def __init__(self, setting: Mapping[str, int | str]) -> None:
        self._named: dict[str, int] = {}
        self._editions: dict[str, Edition | None] = {}
        for system, given in setting.items():
            if not (version := icd_version(str(given))) or not _plain(system):
                raise InputError(
                    "`code_systems` (--code-system) gives a system's ICD version. Write it as "
                    "SYSTEM=10 or SYSTEM=9."
                )
            self._named[_plain(system)] = version
            self._editions[_plain(system)] = edition_named(str(given))

    def version(self, system: str, code: str) -> int:
        """Return 9 or 10 for a code of this system, or else `ANOTHER_SYSTEM`."""
        name = _plain(system)
        if name in self._named:
            return self._named[name]
        if name.startswith(_YEARLY_OIDS) and _PLAINLY_ICD10.match(code):
            return 10
        return _version_by_name(name)

    def edition(self, system: str, code: str) -> Edition | None:
        """Return the edition that a system of ICD-10 names, unless this code casts doubt on it."""
        name = _plain(system)
        if name in self._editions:
            return self._editions[name]
        # Some exports file ICD-10-CM's longer codes under WHO's system.
        may_be_who = len(normalize_code(code)) <= WHO_LENGTH
        return _edition_by_name(name) or ("who" if may_be_who else None)


@lru_cache(maxsize=1024)
def known_system(system: str) -> str:
    """Return the usual name of a system that is not ICD, such as SNOMED CT, or else ""."""
    return system_named("SNOMED" if _plain(system) == _SNOMED_OID else system) or ""


def _plain(system: str) -> str:
    return system.strip().lower().removeprefix("urn:oid:").rstrip("/")


@lru_cache(maxsize=1024)
def _version_by_name(name: str) -> int:
    if _ICD10_NAME.search(name):
        return 10
    if _ICD9_NAME.search(name):
        return 9
    versions = (version for oid, version in _VERSION_OF_OID.items() if _is_below(name, oid))
    return next(versions, ANOTHER_SYSTEM)


@lru_cache(maxsize=1024)
def _edition_by_name(name: str) -> Edition | None:
    if _is_below(name, _CM_OID):
        return "cm"
    is_national_oid = name[:1].isdecimal() and name != _WHO_OID
    return "who" if is_national_oid else edition_named(name)


def _is_below(name: str, oid: str) -> bool:
    return name == oid or name.startswith(f"{oid}.")
