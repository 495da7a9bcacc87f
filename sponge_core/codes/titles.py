"""Choosing the public code titles that pre-train a genesis, and that clinics replay."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from sponge_core.codes.labels import LabelSpace
from sponge_core.codes.ontology import CategoryTitle


class Titles(BaseModel):
    """For each category of a label space, its own title and some titles of its codes."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: Literal[1] = 1
    by_category: dict[str, tuple[str, ...]]

    @classmethod
    def choose(
        cls, labels: LabelSpace, ontologies: Iterable[Sequence[CategoryTitle]], per_language: int
    ) -> Self:
        """Choose up to `per_language` titles of each category, per language of each ontology.

        No seed takes part, so studies that differ only in their seed share the titles' encodings.
        """
        chosen = {category: [title] for category, title in labels.titles.items()}
        for terms in ontologies:
            groups: defaultdict[tuple[str, str], list[CategoryTitle]] = defaultdict(list)
            for term in terms:
                if term.category in chosen:
                    groups[term.category, term.language].append(term)
            for (category, _), group in sorted(groups.items()):
                chosen[category] += _most_varied_first(group)[:per_language]
        return cls(by_category={c: tuple(dict.fromkeys(titles)) for c, titles in chosen.items()})

    def distinct(self) -> list[str]:
        """Return every title once, shortest first."""
        titles = {title for group in self.by_category.values() for title in group}
        return sorted(titles, key=lambda title: (len(title), title))


def _most_varied_first(terms: list[CategoryTitle]) -> list[str]:
    """Order titles: one from each four-character stem, then a second from each, and so on.

    Most codes differ from a neighbour only in side or encounter, so an even draw from all of them
    would fill a category with one condition.
    """
    taken: Counter[str] = Counter()
    ranked = []
    for term in sorted(terms, key=lambda term: (len(term.title), term)):
        stem = term.code[:4]
        ranked.append((taken[stem], hashlib.sha256(stem.encode()).digest(), term.title))
        taken[stem] += 1
    return list(dict.fromkeys(title for _, _, title in sorted(ranked)))
