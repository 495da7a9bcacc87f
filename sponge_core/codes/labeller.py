"""Labelling the codes of one file, whose other codes tell which ICD version a code belongs to."""

import re
from collections.abc import Collection, Iterable, Mapping
from functools import cache

from sponge_core.codes import parsing
from sponge_core.codes.code_label import CodeLabel
from sponge_core.codes.resolver import Resolver
from sponge_core.errors import InputError

LIKE_ICD9 = re.compile(r"E[89]\d\d(\.?\d)?|V\d\d(\.?\d\d?)?", re.IGNORECASE)


class Labeller:
    """Labels one file's codes. A code of both ICD-9 and ICD-10 takes the version of the others."""

    def __init__(
        self,
        resolver: Resolver,
        file_codes: Iterable[parsing.Code],
        phrases: Mapping[str, CodeLabel],
    ) -> None:
        self._resolver, self._phrases = resolver, phrases
        self._candidates = cache(self._find_candidates)
        self._file_versions = self._sure_versions(file_codes)

    def label(self, codes: Collection[parsing.Code], where: str) -> list[CodeLabel]:
        """Return a label for each of one note's codes."""
        return [
            candidates[0] if len(candidates) == 1 else self._choose(candidates, codes, where)
            for candidates in map(self._candidates, codes)
        ]

    def _find_candidates(self, code: parsing.Code) -> list[CodeLabel]:
        """Return the code's label in each ICD version that it may belong to."""
        if code.version == parsing.FREE_TEXT:
            return [self._phrases[code.text]]
        if code.skipped:
            return [CodeLabel("skipped")]
        if self._resolver.is_ruled_out(code):
            return [CodeLabel("ruled out")]
        matches = self._resolver.by_version(code)
        is_icd = matches.keys() != {10} or (
            parsing.ICD10.fullmatch(parsing.normalize_code(code.text)) and matches[10].way != "own"
        )
        labels = [match._replace(version=v) if is_icd else match for v, match in matches.items()]
        only_icd10 = [label.version for label in labels] == [10]
        if (
            only_icd10
            and code.version == parsing.UNKNOWN_VERSION
            and LIKE_ICD9.fullmatch(code.text)
        ):
            # Among ICD-9 codes, E859 is an external cause with no category, and not amyloidosis.
            labels.append(CodeLabel("unmapped", version=9))
        return labels or [CodeLabel("unmapped")]

    def _sure_versions(self, codes: Iterable[parsing.Code]) -> set[int]:
        sure = (labels[0] for labels in map(self._candidates, codes) if len(labels) == 1)
        return {label.version for label in sure} - {parsing.UNKNOWN_VERSION}

    def _choose(
        self, labels: list[CodeLabel], codes: Collection[parsing.Code], where: str
    ) -> CodeLabel:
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
