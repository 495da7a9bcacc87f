"""Each code's categories, with the version of ICD settled where a code fits both."""

import re
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from typing import NamedTuple

from sponge_core.codes.parsing import FREE_TEXT, ICD10, UNKNOWN_VERSION, Code, normalize_code
from sponge_core.codes.resolver import Resolver
from sponge_core.codes.stems import Categories
from sponge_core.errors import InputError

WAYS = (
    "exact",
    "completions",
    "unspecified",
    "ancestor",
    "own",
    "outside",
    "ruled out",
    "unmapped",
)
WAYS_OF_WORDS = MODEL_LABELLED, CORRECTED, UNSURE = "model-labelled", "corrected", "unsure"

_LIKE_ICD9 = re.compile(r"E[89]\d\d(\.?\d)?|V\d\d(\.?\d\d?)?", re.IGNORECASE)


class CodeLabel(NamedTuple):
    way: str
    """One of `WAYS` or `WAYS_OF_WORDS`."""
    categories: Categories = ()
    version: int = UNKNOWN_VERSION

    @property
    def known(self) -> bool:
        return self.way not in ("ruled out", "unmapped", UNSURE)


class Labeller:
    def __init__(
        self, resolver: Resolver, every_code: Iterable[Code], phrases: Mapping[str, CodeLabel]
    ) -> None:
        """`every_code` is those of the whole file, and `phrases` labels those that are words."""
        self._resolver, self._phrases = resolver, phrases
        self._readings = cache(self._read)
        self._in_file = self._versions(every_code)

    def label(self, codes: Collection[Code], where: str) -> list[CodeLabel]:
        """For the codes of one note."""
        readings = map(self._readings, codes)
        return [own[0] if len(own) == 1 else self._chosen(own, codes, where) for own in readings]

    def _read(self, code: Code) -> tuple[CodeLabel, ...]:
        if code.version == FREE_TEXT:
            return (self._phrases[code.text],)
        if self._resolver.is_ruled_out(code):
            return (CodeLabel("ruled out"),)
        found = self._resolver.readings(code)
        is_icd = found.keys() != {10} or (
            ICD10.fullmatch(normalize_code(code.text)) and found[10].way != "own"
        )
        readings = [
            CodeLabel(one.way, one.categories, v if is_icd else UNKNOWN_VERSION)
            for v, one in found.items()
        ]
        only_icd10 = [one.version for one in readings] == [10]
        if only_icd10 and code.version == UNKNOWN_VERSION and _LIKE_ICD9.fullmatch(code.text):
            # Among ICD-9 codes, E859 is an external cause with no category, and not amyloidosis.
            readings.append(CodeLabel("unmapped", version=9))
        return tuple(readings) or (CodeLabel("unmapped"),)

    def _versions(self, codes: Iterable[Code]) -> set[int]:
        return {own[0].version for own in map(self._readings, codes) if len(own) == 1} - {
            UNKNOWN_VERSION
        }

    def _chosen(
        self, readings: tuple[CodeLabel, ...], codes: Collection[Code], where: str
    ) -> CodeLabel:
        """By the rest of the file, else by the rest of the note, else by which needs no cutting."""
        whole = {one.version for one in readings if one.known and one.way != "ancestor"}
        known = {one.version for one in readings if one.known}
        for versions in (self._in_file, self._versions(codes), whole, known):
            if len(versions) == 1:
                return next(one for one in readings if one.version in versions)
        raise InputError(
            f"{where}: a code is both an ICD-9 and an ICD-10 code, and the other codes do not tell "
            "which is meant. Set `icd_version` (--icd-version), or add a column icd_version."
        )
