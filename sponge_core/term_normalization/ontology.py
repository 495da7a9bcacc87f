"""An ontology's concepts and their terms, read from any terminologies and cut to one level."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel

from sponge_core.codes.ccsr import category_titles
from sponge_core.codes.meddra import MeddraRelease, require_one_version
from sponge_core.codes.ontology import (
    BUILT_IN_ONTOLOGY,
    TitledCode,
    built_in_codes,
    icd10cm_headings,
    read_titled_codes,
)
from sponge_core.codes.parsing import ICD10, normalize_code
from sponge_core.codes.resolver import Resolver
from sponge_core.errors import InputError
from sponge_core.tables.files import list_files

_MOST_CONCEPTS = 100_000
_PATH_WITH_LANGUAGES = re.compile(r"(.+)=([\w-]+(?:,[\w-]+)*)")


class Term(NamedTuple):
    """A text that names a concept. `concept` is a position in `Concepts.codes`."""

    concept: int
    text: str
    language: str = ""


class Concepts(BaseModel, frozen=True, extra="forbid"):
    """The concepts that a term model chooses among. They are stored as `labels.json`."""

    format_version: Literal[1] = 1
    level: str
    titles: dict[str, str]
    parents: dict[str, str] = {}
    """The concept's code for each code below it, such as MedDRA's Lowest Level Terms."""

    def __len__(self) -> int:
        return len(self.titles)

    @cached_property
    def codes(self) -> list[str]:
        """List the concepts' codes, in the order of a model's rows."""
        return list(self.titles)

    def row_of(self, code: str) -> int | None:
        """Return the row of the concept that a code, as a user typed it, belongs to."""
        if (row := self._rows.get(normalize_code(code))) is not None:
            return row
        concept_code = self._to_level(self.parents.get(code.strip(), code))
        return self._rows.get(normalize_code(concept_code or ""))

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {normalize_code(code): row for row, code in enumerate(self.titles)}

    @cached_property
    def _to_level(self) -> Callable[[str], str | None]:
        return _level_mapper(self.level)


@dataclass(frozen=True)
class Ontology:
    """Concepts, with every term that the terminologies give for them."""

    concepts: Concepts
    terms: list[Term]

    @classmethod
    def read(cls, sources: Sequence[str], level: str) -> Self:
        """Join sources: `icd10cm`, MedDRA releases, or tables, whose path may end in `=es,en`."""
        to_level = cache(_level_mapper(level))
        releases: list[MeddraRelease] = []
        groups: defaultdict[str, list[TitledCode]] = defaultdict(list)
        first_spellings: dict[str, str] = {}
        for source in sources:
            titled = (row for row in _read_source(source, releases) if row.title.strip())
            if not (coded := [(code, row) for row in titled if (code := to_level(row.code))]):
                needed = "an ICD-10 code" if level == "ccsr" else "a code"
                raise InputError(f"{source}: no row has both a term and {needed}. Name another.")
            for code, row in coded:
                groups[first_spellings.setdefault(normalize_code(code), code)].append(row)
        require_one_version(releases)
        if not 1 < len(groups) <= _MOST_CONCEPTS:
            raise InputError(
                f"The ontology has {len(groups):,} concepts. It needs from 2 to "
                f"{_MOST_CONCEPTS:,}: give another --level or --ontology."
            )
        titles = {c: " ".join(_choose_title(c, groups[c], level).split()) for c in sorted(groups)}
        parents = {llt: pt for r in releases for llt, pt in r.parents.items() if llt != pt}
        terms = dict.fromkeys(
            Term(concept, " ".join(row.title.split()), row.language)
            for concept, code in enumerate(titles)
            for row in groups[code]
        )
        return cls(Concepts(level=level, titles=titles, parents=parents), list(terms))

    @property
    def languages(self) -> list[str]:
        """List the languages of the terms, sorted."""
        return sorted({term.language for term in self.terms})

    def in_languages(self, languages: Sequence[str]) -> Self:
        """Keep the terms in these languages, or all if none is named. Every concept stays."""
        wanted = {language.lower() for language in languages}
        if missing := wanted - set(self.languages):
            raise InputError(
                f"The ontology has no term in '{min(missing)}'. It has: "
                f"{', '.join(self.languages)}. Name the languages of a table's columns as in "
                "FILE=es,en."
            )
        return replace(self, terms=[t for t in self.terms if t.language in wanted or not wanted])


def drop_redundant_terms(terms: Iterable[Term]) -> list[Term]:
    """Keep, shortest first, the terms that bring a new word to their concept in their language.

    Most of ICD-10-CM's titles only combine the sides and encounters of a few others.
    """
    vocabularies: defaultdict[tuple[int, str], set[str]] = defaultdict(set)
    kept = []
    for term in sorted(terms, key=lambda term: (len(term.text), term)):
        vocabulary = vocabularies[term.concept, term.language]
        if new_words := set(re.findall(r"\w+", term.text.lower())) - vocabulary:
            kept.append(term)
            vocabulary |= new_words
    return kept


def _level_mapper(level: str) -> Callable[[str], str | None]:
    """Return a function from a code to its concept's code at this `--level`, or to None."""
    if level == "ccsr":
        resolve = Resolver().resolve
        return lambda code: next(iter(hit.categories), None) if (hit := resolve(code)) else None
    if level != "full" and not re.fullmatch(r"[1-9]\d?", level):
        raise InputError(f"--level is '{level}'. Give full, ccsr or a number of characters.")
    length = None if level == "full" else int(level)

    def truncate(code: str) -> str | None:
        if ICD10.fullmatch(plain := normalize_code(code)):
            return f"{plain[:length][:3]}.{plain[:length][3:]}".rstrip(".")
        return (plain[:length] if length else code.strip()) if plain else None

    return truncate


def _read_source(source: str, releases: list[MeddraRelease]) -> Iterable[TitledCode]:
    """Return the rows of one source. A MedDRA release is also appended to `releases`."""
    if source == BUILT_IN_ONTOLOGY:
        return built_in_codes()
    match = None if Path(source).exists() else _PATH_WITH_LANGUAGES.fullmatch(source)
    path = Path(match[1] if match else source).expanduser()
    if path.is_dir() or any(file.suffix == ".asc" for file in list_files(path)):
        release = MeddraRelease.read(path.parent if path.suffix.lower() == ".asc" else path)
        releases.append(release)
        rows = [
            TitledCode(0, c, release.language, t, True) for c, t in release.preferred_terms.items()
        ]
        return rows + [TitledCode(0, c, release.language, t) for c, t in release.lowest_level_terms]
    languages = match[2].lower().split(",") if match else []
    names = {f"column {number}": language for number, language in enumerate(languages)}
    return (r._replace(language=names.get(r.language, r.language)) for r in read_titled_codes(path))


def _choose_title(code: str, rows: Sequence[TitledCode], level: str) -> str:
    """Return the code's preferred or first term, else its heading, else the shortest below it."""
    if level == "ccsr":
        return category_titles()[code]
    plain = normalize_code(code)
    if exact := [row for row in rows if normalize_code(row.code) == plain]:
        return max(exact, key=lambda row: row.preferred).title
    heading = icd10cm_headings().get(plain) if ICD10.fullmatch(plain) else None
    return heading or min((row.title for row in rows), key=len)
