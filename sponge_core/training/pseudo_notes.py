"""Pseudo-notes: public titles side by side, labelled with their categories."""

from functools import cached_property

import numpy as np

from sponge_core.backbone.cache import EncodingCache
from sponge_core.backbone.encoder import Encoding
from sponge_core.files import user_cache
from sponge_core.model.sponge import Sponge
from sponge_core.progress import Progress
from sponge_core.training.trainer import Example

_FEWEST_TITLES = 3
_MOST_TITLES = 16


class PseudoNotes:
    """Draws pseudo-notes from a model's titles, to pre-train on and to replay at a clinic."""

    def __init__(self, model: Sponge, progress: Progress) -> None:
        self._model, self._progress = model, progress
        # In a small label space most categories must still be absent from a pseudo-note.
        self.most = max(1, min(_MOST_TITLES, len(model.labels) // 3))
        self.fewest = _FEWEST_TITLES if self.most == _MOST_TITLES else 1
        # The share of pseudo-notes that has any one category.
        self.base_rate = (self.fewest + self.most) / 2 / len(model.labels)

    @cached_property
    def by_category(self) -> list[list[Encoding]]:
        """The encodings of each category's titles, kept in the user's cache as they are public."""
        model, titles = self._model, self._model.titles.distinct()
        cache = EncodingCache(user_cache() / "titles", model.encoder)
        encodings = dict(zip(titles, cache.titles(titles, self._progress), strict=True))
        return [
            [encodings[title] for title in model.titles.by_category[category]]
            for category in model.labels.titles
        ]

    def draw(self, weight: float, random: np.random.Generator) -> Example:
        """Draw a few categories, and return an example with one title of each."""
        count = random.integers(self.fewest, self.most, endpoint=True)
        rows = random.choice(len(self.by_category), size=count, replace=False)
        choices = [self.by_category[row] for row in rows]
        titles = [encodings[random.integers(len(encodings))] for encodings in choices]
        targets = np.zeros(len(self.by_category), dtype=np.bool_)
        targets[rows] = True
        return Example(Encoding.join(titles), targets, weight)
