"""Terminologies of any kind, joined and cut to one level."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

from sponge_core.codes.ccsr import category_titles
from sponge_core.codes.meddra import MeddraRelease, require_one_version
from sponge_core.codes.ontology import BUILT_IN, TitledCode, built_in_codes, headings, titled_codes
from sponge_core.codes.parsing import ICD10, normalize_code
from sponge_core.errors import InputError
from sponge_core.tables.files import list_files
from sponge_core.term_normalization.concepts import CCSR, Concepts, cutting

MOST_CONCEPTS = 100_000
_NAMED_LANGUAGES = re.compile(r"(.+)=([\w-]+(?:,[\w-]+)*)")


class Term(NamedTuple):
    concept: int
    text: str
    language: str = ""


@dataclass(frozen=True)
class Ontology:
    concepts: Concepts
    terms: list[Term]

    @classmethod
    def read(cls, sources: Sequence[str], level: str) -> Self:
        """A source is `icd10cm`, a release of MedDRA, or a table, which may end in `=es,en`."""
        cut, releases, rows = (
            cache(cutting(level)),
            list[MeddraRelease](),
            list[tuple[str, TitledCode]](),
        )
        for source in sources:
            own = [(cut(row.code), row) for row in _rows_of(source, releases) if row.title.strip()]
            if not (kept := [(code, row) for code, row in own if code]):
                needed = "an ICD-10 code" if level == CCSR else "a code"
                raise InputError(f"{source}: no row has both a term and {needed}. Name another.")
            rows += kept
        require_one_version(releases)
        groups: defaultdict[str, list[TitledCode]] = defaultdict(list)
        spellings: dict[str, str] = {}
        for code, row in rows:
            groups[spellings.setdefault(normalize_code(code), code)].append(row)
        if not 1 < len(groups) <= MOST_CONCEPTS:
            raise InputError(
                f"The ontology has {len(groups):,} concepts. It needs from 2 to "
                f"{MOST_CONCEPTS:,}: give another --level or --ontology."
            )
        titles = {code: _tidy(_title(code, groups[code], level)) for code in sorted(groups)}
        parents = {llt: pt for one in releases for llt, pt in one.parents.items() if llt != pt}
        terms = (
            Term(concept, _tidy(row.title), row.language)
            for concept, code in enumerate(titles)
            for row in groups[code]
        )
        concepts = Concepts(level=level, titles=titles, parents=parents)
        return cls(concepts, list(dict.fromkeys(terms)))

    @property
    def languages(self) -> list[str]:
        return sorted({term.language for term in self.terms})

    def spoken_in(self, languages: Sequence[str]) -> Self:
        """With their terms alone, or with all if none is named. Every concept stays."""
        wanted = {language.lower() for language in languages}
        for language in sorted(wanted - set(self.languages)):
            raise InputError(
                f"The ontology has no term in '{language}'. It has: {', '.join(self.languages)}. "
                "Name the languages of a table's columns as in FILE=es,en."
            )
        return replace(self, terms=[t for t in self.terms if t.language in wanted or not wanted])


def varied(terms: Iterable[Term]) -> list[Term]:
    """Those that bring a new word to their concept in their language, shortest first.

    Most of ICD-10-CM's titles only combine the sides and encounters of a few others.
    """
    known: defaultdict[tuple[int, str], set[str]] = defaultdict(set)
    kept = []
    for term in sorted(terms, key=lambda term: (len(term.text), term)):
        own = known[term.concept, term.language]
        if not own >= (words := set(re.findall(r"\w+", term.text.lower()))):
            kept.append(term)
            own |= words
    return kept


def _rows_of(source: str, releases: list[MeddraRelease]) -> Iterable[TitledCode]:
    named = None if Path(source).exists() else _NAMED_LANGUAGES.fullmatch(source)
    if source == BUILT_IN:
        return built_in_codes()
    path = Path(named[1] if named else source).expanduser()
    if path.is_dir() or any(file.suffix == ".asc" for file in list_files(path)):
        releases.append(
            one := MeddraRelease.read(path.parent if path.suffix.lower() == ".asc" else path)
        )
        preferred = [TitledCode(0, c, one.language, t, True) for c, t in one.preferred.items()]
        return preferred + [TitledCode(0, code, one.language, name) for code, name in one.lowest]
    names = {
        f"column {n}": own.lower() for n, own in enumerate(named[2].split(",") if named else ())
    }
    return (r._replace(language=names.get(r.language, r.language)) for r in titled_codes(path))


def _title(code: str, rows: Sequence[TitledCode], level: str) -> str:
    """Its own preferred term, or its own first, or its heading, or the shortest below it."""
    if level == CCSR:
        return category_titles()[code]
    if own := [row for row in rows if normalize_code(row.code) == normalize_code(code)]:
        return max(own, key=lambda row: row.preferred).title
    heading = (
        headings().get(normalize_code(code)) if ICD10.fullmatch(normalize_code(code)) else None
    )
    return heading or min((row.title for row in rows), key=len)


def _tidy(title: str) -> str:
    return " ".join(title.split())
