"""The quick form at work: heads propose concepts, and a ranker weighs their terms' spellings."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sponge_core.term_normalization.head import ConceptHead
from sponge_core.term_normalization.ngrams import (
    Floats,
    Integers,
    NgramIndex,
    Sparse,
    greatest,
    lengths_of,
    ngrams_of,
    sketch,
    weighted,
)
from sponge_core.term_normalization.ranker import FEATURES, FROM_THE_ONTOLOGY, Ranker
from sponge_core.term_normalization.scorer import Tensors, named, under
from sponge_core.term_normalization.spelling import fold_spelling

CANDIDATES = 16
SKETCH = 1024
_SAME = 0.995
"""The cosine from which two spellings are one."""


class Queries(NamedTuple):
    """Terms, as the quick form sees them."""

    dense: Tensor
    """`[terms, dimensions]`: whitened unit vectors."""
    ngrams: Sparse
    lengths: Floats

    def features(self, rows: Tensor) -> Tensor:
        spelt = torch.from_numpy(sketch(self.ngrams[rows.numpy()], SKETCH))
        return torch.cat([self.dense[rows], spelt], dim=1)

    def part(self, rows: Tensor) -> "Queries":
        return Queries(self.dense[rows], self.ngrams[rows.numpy()], self.lengths[rows.numpy()])


class QueryFeaturizer(NamedTuple):
    """From a term to its `Queries`."""

    mean: Tensor
    whitening: Tensor
    rarity: Tensor

    def of(self, texts: Sequence[str], vectors: Tensor) -> Queries:
        parts = [(own.float() - self.mean) @ self.whitening for own in vectors.split(4096)]
        ngrams, rarity = ngrams_of([*map(fold_spelling, texts)]), self.rarity.numpy()
        dense = functional.normalize(torch.cat(parts))
        return Queries(dense, weighted(ngrams, rarity), lengths_of(ngrams, rarity))


class Memory(NamedTuple):
    """What examples add."""

    head: ConceptHead
    examples: NgramIndex
    counts: Floats
    """How often each of its texts was given."""


class Quick(NamedTuple):
    senses: QueryFeaturizer
    head: ConceptHead
    titles: NgramIndex
    ranker: Ranker
    memory: Memory | None = None

    @torch.no_grad()
    def best(self, queries: Queries, count: int) -> tuple[Tensor, Tensor]:
        tuned = self.memory.head if self.memory else None
        candidates, features = self.compare(queries, tuned, max(count, CANDIDATES))
        chances = self.ranker(features).softmax(dim=1)[:, :-1]
        scores, places = chances.topk(min(count, features.shape[1]))
        return scores, candidates.gather(1, places)

    @torch.no_grad()
    def compare(
        self, queries: Queries, tuned: ConceptHead | None, count: int, own: Integers | None = None
    ) -> tuple[Tensor, Tensor]:
        """Candidates `[terms, count]`, and their `[terms, count, FEATURES]`.

        If the terms are examples, `own` is their texts in the memory, and each is left out once.
        """
        seen = queries.features(torch.arange(len(queries.dense)))
        first = self.head.cosines(functional.normalize(seen))
        second = tuned.cosines(tuned.seen(seen)) if tuned else first
        known = self.titles.texts + (self.memory.examples.texts if self.memory else 0) > 0
        near = 3 * torch.from_numpy(self.titles.nearness(queries.ngrams)) + first
        near += (5 if tuned else 2) * second
        near = near.masked_fill(torch.from_numpy(~known), -torch.inf)
        candidates = near.topk(min(count, int(known.sum()))).indices
        chosen = candidates.numpy()
        whole, matches = self.titles.compare(queries.ngrams, queries.lengths, chosen)
        columns = [
            first.gather(1, candidates).numpy(),
            greatest(matches, matches.cosines, chosen.shape),
            *whole.transpose(2, 0, 1),
            np.log1p(self.titles.texts[chosen]) / 5,
        ]
        if self.memory:
            columns += [second.gather(1, candidates).numpy(), *self._recalled(queries, chosen, own)]
        features = torch.from_numpy(np.stack(columns, axis=-1, dtype=np.float32))
        return candidates, functional.pad(features, (0, FEATURES - features.shape[-1]))

    def _recalled(self, queries: Queries, chosen: Integers, own: Integers | None) -> list[Floats]:
        assert self.memory is not None
        _, index, counts = self.memory
        matches = index.compare(queries.ngrams, queries.lengths, chosen)[1]
        given = counts[matches.texts]
        totals = np.bincount(index.concepts, counts, index.size)[chosen]
        if own is not None:
            given = given - (matches.texts == own[matches.places // chosen.shape[1]])
            totals = totals - (chosen == index.concepts[own, None])
        cosines, covered = matches.cosines, matches.covered
        each = (cosines, covered, cosines**2 / covered)
        votes = (given * (cosines > _SAME), np.sqrt(given) * cosines**4)
        sums = (
            np.bincount(matches.places, one, chosen.size).reshape(chosen.shape) for one in votes
        )
        return [
            *(greatest(matches, one * (given > 0), chosen.shape) for one in each),
            *map(np.log1p, sums),
            np.log1p(totals) / 4,
            totals > 0,
        ]

    def tensors(self) -> Tensors:
        found = named("senses", self.senses._asdict()) | named("ranker", self.ranker.state_dict())
        found |= _stored("", self.head, self.titles)
        if self.memory:
            found |= _stored("tuned ", *self.memory[:2])
            found["counts"] = torch.from_numpy(self.memory.counts)
        return found

    @classmethod
    def from_tensors(cls, tensors: Tensors, concepts: int) -> Self:
        def loaded(prefix: str) -> tuple[ConceptHead, NgramIndex]:
            head = ConceptHead(*tensors[f"{prefix}head.rows"].shape)
            head.load_state_dict(under(f"{prefix}head", tensors))
            arrays = {k: own.numpy() for k, own in under(f"{prefix}index", tensors).items()}
            return head, NgramIndex.from_arrays(arrays, concepts)

        (ranker := Ranker()).load_state_dict(under("ranker", tensors))
        memory = (
            Memory(*loaded("tuned "), tensors["counts"].numpy()) if "counts" in tensors else None
        )
        return cls(QueryFeaturizer(**under("senses", tensors)), *loaded(""), ranker, memory)


def without_examples(features: Tensor, right: Tensor) -> Tensor:
    """As if each term's own concept, the candidate `right`, had never had an example."""
    terms, found = torch.arange(len(right)), features.clone()
    own = features[terms, right]
    found[terms, right, FROM_THE_ONTOLOGY] = torch.minimum(own[:, 0], own[:, FROM_THE_ONTOLOGY])
    found[terms, right, FROM_THE_ONTOLOGY + 1 :] = 0
    return found


def _stored(prefix: str, head: ConceptHead, index: NgramIndex) -> Tensors:
    weights = {key: own.half() for key, own in head.state_dict().items()}
    arrays = {key: torch.from_numpy(own) for key, own in index.arrays().items()}
    return named(f"{prefix}head", weights) | named(f"{prefix}index", arrays)
