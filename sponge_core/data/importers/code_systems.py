"""Telling from a code system's name whether its codes are ICD-10, ICD-9-CM or neither.

The name is a FHIR `Coding.system` (a URL or an OID) or an OMOP `vocabulary_id`. It may also tell
the edition of ICD-10.
"""

import re
from collections.abc import Mapping
from functools import lru_cache

from sponge_core.codes.icd10 import WHO_LENGTH
from sponge_core.codes.oids import YEARLY_OIDS, plain_system, without_oid
from sponge_core.codes.parsing import ANOTHER_SYSTEM, icd_version, normalize_code
from sponge_core.codes.systems import system_named
from sponge_core.codes.who import Edition, edition_named
from sponge_core.errors import InputError

_PLAINLY_ICD10 = re.compile(r"[A-Z]\d\d(\.\d\d?)?(?![\w.])")
_ICD10_NAME = re.compile(r"(?:icd|cie|cim|cid|mkb|mkn|rhk)[-_]?10(?!.*pcs)|\bkcd[-_]?\d")
_ICD9_NAME = re.compile(r"icd[-_]?9(?!.*proc)")


class CodeSystems:
    """The ICD version of each code system, by the user's `code_systems` first and then by name."""

    def __init__(self, setting: Mapping[str, int | str]) -> None:
        self._chosen: dict[str, tuple[int, Edition | None]] = {}
        for system, given in setting.items():
            if not (version := icd_version(str(given))) or not plain_system(system):
                raise InputError(
                    "`code_systems` (--code-system) gives a system's ICD version. Write it as "
                    "SYSTEM=10 or SYSTEM=9."
                )
            self._chosen[plain_system(system)] = version, edition_named(str(given))

    def identify(self, system: str, code: str) -> tuple[int, Edition | None]:
        """Return a code's version (9, 10 or `ANOTHER_SYSTEM`), and any edition of ICD-10."""
        name = plain_system(system)
        if name in self._chosen:
            return self._chosen[name]
        if name.startswith(YEARLY_OIDS) and _PLAINLY_ICD10.match(code):
            return 10, "who"
        version, edition = _identify_by_name(name)
        # Plain "ICD-10" is WHO's, but some exports file ICD-10-CM's longer codes under it.
        if version == 10 and not edition and len(normalize_code(code)) <= WHO_LENGTH:
            return 10, "who"
        return version, edition


@lru_cache(maxsize=1024)
def known_system(system: str) -> str:
    """Return the usual name of a system that is not ICD, such as SNOMED CT, or else ""."""
    return system_named(without_oid(system)) or ""


@lru_cache(maxsize=1024)
def _identify_by_name(system: str) -> tuple[int, Edition | None]:
    name = without_oid(system).lower()
    if _ICD10_NAME.search(name):
        return 10, edition_named(name)
    return 9 if _ICD9_NAME.search(name) else ANOTHER_SYSTEM, None
