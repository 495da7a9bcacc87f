"""Labelling a file's codes with categories, and choosing between ICD-9 and ICD-10."""

import re
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from typing import NamedTuple, get_args

from sponge_core.codes.parsing import FREE_TEXT, ICD10, UNKNOWN_VERSION, Code, normalize_code
from sponge_core.codes.resolver import Categories, Resolver, Way
from sponge_core.errors import InputError

CODE_WAYS = (*get_args(Way), "ruled out", "unmapped")
PHRASE_WAYS = MODEL_LABELLED, CORRECTED, UNSURE = "model-labelled", "corrected", "unsure"

_LIKE_ICD9 = re.compile(r"E[89]\d\d(\.?\d)?|V\d\d(\.?\d\d?)?", re.IGNORECASE)


class CodeLabel(NamedTuple):
    """The categories of a note's code or phrase, with one of `CODE_WAYS` or `PHRASE_WAYS`."""

    way: str
    categories: Categories = ()
    version: int = UNKNOWN_VERSION

    @property
    def known(self) -> bool:
        """Whether the code is a diagnosis that was understood, even if it has no category."""
        return self.way not in ("ruled out", "unmapped", UNSURE)


class Labeller:
    """Labels one file's codes. A code of both ICD-9 and ICD-10 takes the version of the others."""

    def __init__(
        self, resolver: Resolver, file_codes: Iterable[Code], phrases: Mapping[str, CodeLabel]
    ) -> None:
        self._resolver, self._phrases = resolver, phrases
        self._candidates = cache(self._find_candidates)
        self._file_versions = self._sure_versions(file_codes)

    def label(self, codes: Collection[Code], where: str) -> list[CodeLabel]:
        """Return a label for each of one note's codes."""
        return [
            candidates[0] if len(candidates) == 1 else self._choose(candidates, codes, where)
            for candidates in map(self._candidates, codes)
        ]

    def _find_candidates(self, code: Code) -> list[CodeLabel]:
        """Return the code's label in each ICD version that it may belong to."""
        if code.version == FREE_TEXT:
            return [self._phrases[code.text]]
        if self._resolver.is_ruled_out(code):
            return [CodeLabel("ruled out")]
        matches = self._resolver.by_version(code)
        is_icd = matches.keys() != {10} or (
            ICD10.fullmatch(normalize_code(code.text)) and matches[10].way != "own"
        )
        labels = [
            CodeLabel(match.way, match.categories, version if is_icd else UNKNOWN_VERSION)
            for version, match in matches.items()
        ]
        only_icd10 = [label.version for label in labels] == [10]
        if only_icd10 and code.version == UNKNOWN_VERSION and _LIKE_ICD9.fullmatch(code.text):
            # Among ICD-9 codes, E859 is an external cause with no category, and not amyloidosis.
            labels.append(CodeLabel("unmapped", version=9))
        return labels or [CodeLabel("unmapped")]

    def _sure_versions(self, codes: Iterable[Code]) -> set[int]:
        sure = (labels[0] for labels in map(self._candidates, codes) if len(labels) == 1)
        return {label.version for label in sure} - {UNKNOWN_VERSION}

    def _choose(self, labels: list[CodeLabel], codes: Collection[Code], where: str) -> CodeLabel:
        """Choose by the rest of the file, else the rest of the note, else the closer match."""
        known = {label.version for label in labels if label.known}
        uncut = {label.version for label in labels if label.known and label.way != "ancestor"}
        for versions in (self._file_versions, self._sure_versions(codes), uncut, known):
            if len(versions) == 1:
                return next(label for label in labels if label.version in versions)
        raise InputError(
            f"{where}: a code is both an ICD-9 and an ICD-10 code, and the other codes do not tell "
            "which is meant. Set `icd_version` (--icd-version), or add a column icd_version."
        )
