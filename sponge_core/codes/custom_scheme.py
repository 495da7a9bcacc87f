"""A study's own labels, each of which may stand for a set of ICD codes or CCSR categories."""

from collections.abc import Collection, Iterable
from functools import cached_property

from sponge_core.codes import parsing
from sponge_core.codes.code_label import GUESSED_WAYS, Categories, CodeLabel
from sponge_core.codes.code_sets import DASH, Span, System, has_categories, parse_code_sets
from sponge_core.codes.code_table import CodeTable
from sponge_core.codes.prefix_index import PrefixIndex
from sponge_core.codes.scheme import CcsrScheme, Scheme
from sponge_core.codes.who import Edition, who_map
from sponge_core.errors import InputError

_LABELS_SHOWN = 10


class CustomScheme(Scheme):
    """Gives a code every label that covers it, or that covers its CCSR category."""

    def __init__(self, labels: Collection[str], ccsr: CcsrScheme) -> None:
        super().__init__(labels)
        try:
            self._ccsr, self._table = ccsr, CodeTable(parse_code_sets(labels))
        except InputError as error:
            raise InputError(f"The label {error}") from None
        # A note may give a range as its code, with another dash or spacing than the label has.
        respelled = {DASH.sub("-", key): label for key, label in self.categories.items()}
        self.categories = respelled | self.categories
        self._by_codes = _CodeLabels(self._table, ccsr)
        self._has_categories = has_categories(self._table.sets.values())

    def by_name(self, key: str) -> CodeLabel | None:
        """Resolve a label or a CCSR category. It also gets the labels that cover it."""
        # Without labels that are categories, a category does not say which labels a note lacks.
        category = self._ccsr.by_name(key) if self._has_categories else None
        if not (named := super().by_name(key)):
            return self._combine(None, category)
        system: System = 9 if key.isdecimal() else 10
        is_code = (parsing.ICD9 if system == 9 else parsing.ICD10).fullmatch(key)
        above = self._table.covering(key, system) if is_code else ()
        by_code = CodeLabel("exact", _merged(above, named.categories))
        return self._combine(by_code, category or self._ccsr.in_icd10(key))

    def in_icd10(self, code: str, edition: Edition | None = None) -> CodeLabel | None:
        """Resolve a code as ICD-10."""
        by_code = self._by_codes.in_icd10(code, edition)
        return self._combine(by_code, self._ccsr.in_icd10(code, edition))

    def in_icd9(self, code: str) -> CodeLabel | None:
        """Resolve a code as ICD-9-CM."""
        return self._combine(self._by_codes.in_icd9(code), self._ccsr.in_icd9(code))

    def edition_of(self, codes: Iterable[str]) -> Edition | None:
        """Return the edition of ICD-10 that a file's distinct codes point to, if any."""
        return self._ccsr.edition_of(codes)

    def warnings(self, found: Collection[str]) -> list[str]:
        """Warn of labels that nothing leads to, and of labels with a part that covers no code."""
        unreachable, partly = [], []
        for label, codes in self._table.sets.items():
            reached = [self._is_reached(span) for span in codes.spans if span.system != 9]
            if not any(reached) and label not in found:
                unreachable.append(label)
            elif any(reached) and not all(reached):
                partly.append(label)
        return [
            f"{what}: {_some_of(labels)}. {advice}"
            for what, labels, advice in (
                (
                    "Labels that no note has, and that no ICD-10 code leads to",
                    unreachable,
                    "Write a label as ICD-10 codes or ranges, or as a CCSR category that the map "
                    "gives (`ccsr_file` gives them all), or lead codes to it with `own_codes`.",
                ),
                ("Labels with a part that covers no code", partly, "Check their spelling."),
            )
            if labels
        ]

    def _combine(self, by_code: CodeLabel | None, by_ccsr: CodeLabel | None) -> CodeLabel | None:
        """Add the labels of a code's CCSR categories to those of the code itself."""
        found = [by_code] if by_code and by_code.categories else []
        if by_ccsr:
            covering = (self._table.covering(category, "ccsr") for category in by_ccsr.categories)
            if labels := _merged(*covering):
                found.append(by_ccsr._replace(categories=labels))
        if not found:
            return CodeLabel("outside") if by_code or by_ccsr else None
        least_sure = max(found, key=lambda match: match.way in GUESSED_WAYS)
        return least_sure._replace(categories=_merged(*(match.categories for match in found)))

    def _is_reached(self, span: Span) -> bool:
        if span.system == "ccsr":
            return any(map(span.covers, self._given_categories))
        if any(self._ccsr.in_icd10(end) for end in (span.first, span.last)):
            return True
        return any(map(span.covers, (*self._ccsr.ccsr.categories, *who_map())))

    @cached_property
    def _given_categories(self) -> set[str]:
        return {category for group in self._ccsr.ccsr.categories.values() for category in group}


class _CodeLabels(Scheme):
    """The labels that are sets of ICD codes."""

    def __init__(self, table: CodeTable, ccsr: CcsrScheme) -> None:
        super().__init__(())
        self._table, self._ccsr = table, ccsr

    def in_icd10(self, code: str, edition: Edition | None = None) -> CodeLabel | None:
        """Try the code as typed, then its completions, then what the map of WHO codes gives."""
        if not parsing.ICD10.fullmatch(code):
            return None
        if labels := self._table.covering(code, 10):
            return CodeLabel("exact", labels)
        shared, match = self._icd10.shared(code), self._ccsr.in_icd10(code, edition)
        is_read_as_another = match and match.way in ("who", "ambiguous", "ancestor")
        if not (match and is_read_as_another) or (shared and shared.categories):
            return shared or self._icd10.unspecified(code)
        read_as = parsing.normalize_code(match.read_as)
        # A code's unspecified sibling is another code, so an ancestor counts only as a whole.
        by_target = read_as and (
            self._icd10.shared(read_as)
            or (match.way != "ancestor" and self._icd10.unspecified(read_as))
        )
        return match._replace(categories=by_target.categories if by_target else ())

    def in_icd9(self, code: str) -> CodeLabel | None:
        """Try the code as typed, and then its ICD-10 equivalents."""
        labels = self._table.covering(code, 9) if parsing.ICD9.fullmatch(code) else ()
        return CodeLabel("exact", labels) if labels else super().in_icd9(code)

    @cached_property
    def _icd10(self) -> PrefixIndex:
        return PrefixIndex(self._ccsr.ccsr.categories, lambda code: self._table.covering(code, 10))


def _merged(*groups: Categories) -> Categories:
    return tuple(dict.fromkeys(label for group in groups for label in group))


def _some_of(labels: list[str]) -> str:
    hidden = len(labels) - _LABELS_SHOWN
    return ", ".join(map(repr, labels[:_LABELS_SHOWN])) + (f" and {hidden} more" * (hidden > 0))
