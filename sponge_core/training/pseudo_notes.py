"""Pseudo-notes: public titles side by side, labelled with their categories."""

from functools import cached_property

import numpy as np

from sponge_core.backbone.cache import EncodingCache
from sponge_core.backbone.encoder import Encoding
from sponge_core.files import user_cache
from sponge_core.model.sponge import Sponge
from sponge_core.progress import Progress
from sponge_core.training.trainer import Example

FEWEST_TITLES = 3
MOST_TITLES = 16


class PseudoNotes:
    def __init__(self, model: Sponge, progress: Progress) -> None:
        self._model, self._progress = model, progress
        # In a small label space most categories must still be absent from a pseudo-note.
        self.most = max(1, min(MOST_TITLES, len(model.labels) // 3))
        self.fewest = FEWEST_TITLES if self.most == MOST_TITLES else 1

    @cached_property
    def by_category(self) -> list[list[Encoding]]:
        """The model's titles. They are public, so the user's cache may keep their encodings."""
        model, titles = self._model, self._model.titles.distinct()
        cache = EncodingCache(user_cache() / "titles", model.encoder)
        encodings = dict(zip(titles, cache.titles(titles, self._progress), strict=True))
        return [
            [encodings[title] for title in model.titles.by_category[category]]
            for category in model.labels.titles
        ]

    @property
    def base_rate(self) -> float:
        """The share of pseudo-notes that has any one category."""
        return (self.fewest + self.most) / 2 / len(self._model.labels)

    def draw(self, weight: float, random: np.random.Generator) -> Example:
        count = random.integers(self.fewest, self.most, endpoint=True)
        rows = random.choice(len(self.by_category), size=count, replace=False)
        titles = [
            self.by_category[row][random.integers(len(self.by_category[row]))] for row in rows
        ]
        targets = np.zeros(len(self.by_category), dtype=np.bool_)
        targets[rows] = True
        return Example(Encoding.join(titles), targets, weight)
