"""Character n-grams, which know a misspelt or an inflected word that an encoder does not."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.preprocessing import normalize

BUCKETS = 2**20
_COMMON = 1 / 8
"""The share of the concepts from which an n-gram's row is quicker to add as a dense one."""
_HASHER = HashingVectorizer(
    analyzer="char_wb",
    ngram_range=(3, 5),
    lowercase=False,
    n_features=BUCKETS,
    binary=True,
    norm=None,
    alternate_sign=False,
    dtype=np.float32,
)

Sparse = Any
Floats = NDArray[np.float32]
Integers = NDArray[np.int64]


def ngrams_of(texts: Sequence[str]) -> Sparse:
    """`[texts, BUCKETS]`: whether each has each n-gram. The texts are folded."""
    return _HASHER.transform(texts)


def rarities(ngrams: Sparse, concepts: Integers) -> Floats:
    """`[BUCKETS]`: the inverse document frequency, with a concept as a document."""
    members = sparse.csr_array((np.ones(len(concepts)), (concepts, np.arange(len(concepts)))))
    counts = np.bincount(sparse.csr_array(members @ ngrams).indices, minlength=BUCKETS)
    return np.log((len(set(concepts.tolist())) + 2) / (counts + 1)).astype(np.float32)


def weighted(ngrams: Sparse, rarity: Floats) -> Sparse:
    """As unit vectors."""
    own = (rarity[ngrams.indices], ngrams.indices, ngrams.indptr)
    return normalize(sparse.csr_array(own, shape=ngrams.shape))


def sketch(vectors: Sparse, width: int) -> Floats:
    """`[texts, width]`: a random projection, which keeps cosines about as they were."""
    signs = np.where(vectors.indices < BUCKETS // 2, 1, -1).astype(np.float32)
    own = (vectors.data * signs, vectors.indices % width, vectors.indptr)
    return np.asarray(sparse.csr_array(own, shape=(vectors.shape[0], width)).toarray())


class Matches(NamedTuple):
    """Each query beside each text of its candidates that it shares an n-gram with."""

    places: Integers
    """Of the text's concept, in `[queries, candidates]` laid flat."""
    texts: Integers
    cosines: Floats
    covered: Floats
    """The share of the query that the text has."""


@dataclass(frozen=True)
class NgramIndex:
    """Texts under their concepts. A query reads only its candidates' texts, however many exist."""

    pairs: Integers
    """Each n-gram that each concept has, as `n-gram * concepts + concept`, in order."""
    postings: Sparse
    """`[pairs, texts]`: the weight of the n-gram in each text of that concept."""
    concepts: Integers
    """`[texts]`"""
    lengths: Floats
    """`[texts]`: the norm of each before it was made a unit vector."""
    size: int
    """The number of concepts."""

    @classmethod
    def of(cls, ngrams: Sparse, rarity: Floats, concepts: Integers, size: int) -> Self:
        own = weighted(ngrams, rarity).tocoo()
        keys = own.col.astype(np.int64) * size + concepts[own.row]
        pairs, rows = np.unique(keys, return_inverse=True)
        postings = sparse.csr_array((own.data, (rows, own.row)), shape=(len(pairs), len(concepts)))
        return cls(pairs, postings, concepts, lengths_of(ngrams, rarity), size)

    def arrays(self) -> dict[str, NDArray[Any]]:
        own = self.postings
        places = {"indices": own.indices.astype(np.int32), "indptr": own.indptr.astype(np.int32)}
        about = {"concepts": self.concepts, "lengths": self.lengths}
        return {"pairs": self.pairs, "data": own.data, **places, **about}

    @classmethod
    def from_arrays(cls, own: Mapping[str, NDArray[Any]], size: int) -> Self:
        shape = (len(own["pairs"]), len(own["concepts"]))
        postings = sparse.csr_array((own["data"], own["indices"], own["indptr"]), shape=shape)
        return cls(own["pairs"], postings, own["concepts"], own["lengths"], size)

    def nearness(self, queries: Sparse) -> Floats:
        """`[queries, concepts]`: to the two centres of each, by which candidates are chosen."""
        common, dense, rare = self._centres
        return np.asarray(queries[:, common] @ dense + (queries @ rare).toarray())

    def compare(
        self, queries: Sparse, lengths: Floats, candidates: Integers
    ) -> tuple[Floats, Matches]:
        """First `[queries, candidates, 4]`, of each concept as a whole: the cosines with its two
        centres, the share of the query that it has, and the share that its mean text has."""
        count, own = candidates.shape[1], queries.tocoo()
        # A search is far quicker for keys that come nearly in order.
        order, rising = own.col.argsort(kind="stable"), candidates.argsort(axis=1)
        rows, ngrams, values = own.row[order], own.col[order].astype(np.int64), own.data[order]
        keys = (ngrams[:, None] * self.size + np.sort(candidates, axis=1)[rows]).ravel()
        pairs = np.searchsorted(self.pairs, keys).clip(max=len(self.pairs) - 1)
        found = np.flatnonzero(self.pairs[pairs] == keys)
        (entries, ranks), pairs = np.divmod(found, count), pairs[found].astype(np.int32)
        starts, weights = rows[entries] * count, values[entries]
        places = (starts + rising.take(starts + ranks)).astype(np.int32)
        mean, root, share = self._profiles.take(pairs, axis=0).T
        parts = (weights * mean, weights * root, weights**2, weights**2 * share)
        whole = np.stack([np.bincount(places, part, candidates.size) for part in parts], axis=1)
        asked = sparse.csr_array((weights, (places, pairs)), (candidates.size, len(self.pairs)))
        met = (asked @ self.postings).tocoo()
        covered = met.data * self.lengths[met.col] / lengths[met.row // count]
        matches = Matches(met.row.astype(np.int64), met.col.astype(np.int64), met.data, covered)
        return whole.reshape(*candidates.shape, -1).astype(np.float32), matches

    @cached_property
    def texts(self) -> Integers:
        """`[concepts]`: how many each has."""
        return np.bincount(self.concepts, minlength=self.size)

    @cached_property
    def _profiles(self) -> Floats:
        """`[pairs, 3]`. The root of the sum gives a concept's odd texts more say than the mean."""
        concepts, sums = self.pairs % self.size, np.asarray(self.postings.sum(axis=1)).ravel()
        centres = [o / np.sqrt(np.bincount(concepts, o**2))[concepts] for o in (sums, sums**0.5)]
        shares = np.diff(self.postings.indptr) / self.texts[concepts]
        return np.stack([*centres, shares], axis=1, dtype=np.float32)

    @cached_property
    def _centres(self) -> tuple[Integers, Floats, Sparse]:
        """The common n-grams, their `[common, concepts]`, and the others' `[BUCKETS, concepts]`."""
        ngrams, concepts = np.divmod(self.pairs, self.size)
        counts = np.bincount(ngrams, minlength=BUCKETS)
        starts = np.concatenate([[0], counts.cumsum()]).astype(np.int32)
        own = ((self._profiles[:, 0] + self._profiles[:, 1]) / 2, concepts.astype(np.int32), starts)
        rare, is_common = sparse.csr_array(own, (BUCKETS, self.size)), counts > _COMMON * self.size
        dense = rare[common := np.flatnonzero(is_common)].toarray()
        rare.data[is_common[ngrams]] = 0
        rare.eliminate_zeros()
        return common, dense, rare


def lengths_of(ngrams: Sparse, rarity: Floats) -> Floats:
    return np.sqrt(np.asarray(ngrams @ rarity**2, dtype=np.float32))


def greatest(matches: Matches, values: Floats, shape: tuple[int, ...]) -> Floats:
    """`[queries, candidates]`, from a value for each match. 0 where there is none."""
    found = np.zeros(shape, dtype=np.float32)
    np.maximum.at(found.reshape(-1), matches.places, values.astype(np.float32))
    return found
