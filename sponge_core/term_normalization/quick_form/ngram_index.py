"""Retrieval by character n-grams, which match misspelt and inflected words that encoders miss."""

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
_COMMON_SHARE = 1 / 8
"""An n-gram that more than this share of the concepts have is quicker to add as a dense row."""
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


def hash_ngrams(texts: Sequence[str]) -> Sparse:
    """Return `[texts, BUCKETS]`: which n-grams each text has. Fold the texts' spelling first."""
    return _HASHER.transform(texts)


def fit_idf(ngrams: Sparse, concepts: Integers) -> Floats:
    """Return each n-gram's inverse document frequency, `[BUCKETS]`. A document is a concept."""
    members = sparse.csr_array((np.ones(len(concepts)), (concepts, np.arange(len(concepts)))))
    counts = np.bincount(sparse.csr_array(members @ ngrams).indices, minlength=BUCKETS)
    return np.log((len(set(concepts.tolist())) + 2) / (counts + 1)).astype(np.float32)


def idf_vectors(ngrams: Sparse, idf: Floats) -> tuple[Sparse, Floats]:
    """Weight n-grams by IDF. Return the unit vectors, and their norms `[texts]` before scaling."""
    weighted = sparse.csr_array((idf[ngrams.indices], ngrams.indices, ngrams.indptr), ngrams.shape)
    return normalize(weighted), np.sqrt(np.asarray(ngrams @ idf**2, dtype=np.float32))


def random_projection(vectors: Sparse, width: int) -> Floats:
    """Project n-gram vectors to a dense `[texts, width]`, which roughly keeps their cosines."""
    signs = np.where(vectors.indices < BUCKETS // 2, 1, -1).astype(np.float32)
    entries = (vectors.data * signs, vectors.indices % width, vectors.indptr)
    return np.asarray(sparse.csr_array(entries, shape=(vectors.shape[0], width)).toarray())


class Matches(NamedTuple):
    """The pairs of a query and a text of one of its candidate concepts that share an n-gram."""

    slots: Integers
    """The position of the text's concept in `[queries, candidates]`, flattened."""
    texts: Integers
    cosines: Floats
    coverage: Floats
    """The share of the query that the text contains."""

    def max_by_candidate(self, values: Floats, shape: tuple[int, ...]) -> Floats:
        """Reduce a value per match to the maxima `[queries, candidates]`, 0 without a match."""
        maxima = np.zeros(shape, dtype=np.float32)
        np.maximum.at(maxima.reshape(-1), self.slots, values.astype(np.float32))
        return maxima


@dataclass(frozen=True)
class NgramIndex:
    """An inverted index of texts, grouped by concept so that a query reads only its candidates'."""

    pairs: Integers
    """The sorted keys `n-gram * concept_count + concept`, for each n-gram that a concept has."""
    postings: Sparse
    """`[pairs, texts]`: the weight of the n-gram in each text of that concept."""
    concepts: Integers
    """`[texts]`: the concept of each text."""
    norms: Floats
    concept_count: int

    @classmethod
    def build(cls, ngrams: Sparse, idf: Floats, concepts: Integers, concept_count: int) -> Self:
        """Index texts, given their n-grams `[texts, BUCKETS]` and their `concepts` `[texts]`."""
        vectors, norms = idf_vectors(ngrams, idf)
        entries = vectors.tocoo()
        keys = entries.col.astype(np.int64) * concept_count + concepts[entries.row]
        pairs, rows = np.unique(keys, return_inverse=True)
        postings = sparse.csr_array((entries.data, (rows, entries.row)), (len(pairs), len(norms)))
        return cls(pairs, postings, concepts, norms, concept_count)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Return the index as plain arrays, under their keys in the weights file."""
        layout = {k: getattr(self.postings, k).astype(np.int32) for k in ("indices", "indptr")}
        per_text = {"concepts": self.concepts, "lengths": self.norms}
        return {"pairs": self.pairs, "data": self.postings.data, **layout, **per_text}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], concept_count: int) -> Self:
        """Rebuild an index from the result of `to_arrays`."""
        shape = (len(arrays["pairs"]), len(arrays["concepts"]))
        postings = sparse.csr_array((arrays["data"], arrays["indices"], arrays["indptr"]), shape)
        return cls(arrays["pairs"], postings, arrays["concepts"], arrays["lengths"], concept_count)

    def retrieval_scores(self, queries: Sparse) -> Floats:
        """Return `[queries, concepts]`: the mean cosine with each concept's two centroids."""
        common_ngrams, common, rare = self._centroids
        return np.asarray(queries[:, common_ngrams] @ common + (queries @ rare).toarray())

    def match(self, queries: Sparse, norms: Floats, candidates: Integers) -> tuple[Floats, Matches]:
        """Compare queries with their candidate concepts as wholes, and with those concepts' texts.

        The first result is `[queries, candidates, 4]`: the cosines with the two centroids, the
        share of the query that any of the concept's texts contains, and that its mean text does.
        """
        count, entries = candidates.shape[1], queries.tocoo()
        # A binary search is far quicker for keys that come nearly in order.
        order, by_concept = entries.col.argsort(kind="stable"), candidates.argsort(axis=1)
        rows, ngrams = entries.row[order], entries.col[order].astype(np.int64)
        keys = (ngrams[:, None] * self.concept_count + np.sort(candidates, axis=1)[rows]).ravel()
        pairs = np.searchsorted(self.pairs, keys).clip(max=len(self.pairs) - 1)
        hits = np.flatnonzero(self.pairs[pairs] == keys)
        pairs = pairs[hits].astype(np.int32)
        hit_entries, ranks = np.divmod(hits, count)
        starts, weights = rows[hit_entries] * count, entries.data[order][hit_entries]
        slots = (starts + by_concept.take(starts + ranks)).astype(np.int32)

        mean, root, share = self._pair_statistics.take(pairs, axis=0).T
        parts = (weights * mean, weights * root, weights**2, weights**2 * share)
        features = np.stack([np.bincount(slots, part, candidates.size) for part in parts], axis=1)
        by_slot = sparse.csr_array((weights, (slots, pairs)), (candidates.size, len(self.pairs)))
        dots = (by_slot @ self.postings).tocoo()
        coverage = dots.data * self.norms[dots.col] / norms[dots.row // count]
        matches = Matches(dots.row.astype(np.int64), dots.col.astype(np.int64), dots.data, coverage)
        return features.reshape(*candidates.shape, -1).astype(np.float32), matches

    @cached_property
    def text_counts(self) -> Integers:
        """Count the texts of each concept, `[concepts]`."""
        return np.bincount(self.concepts, minlength=self.concept_count)

    @cached_property
    def _pair_statistics(self) -> Floats:
        """Return `[pairs, 3]`: an n-gram's weights in two centroids, and its share of the texts.

        The centroids are the sum of a concept's texts, and its square root, for unusual texts.
        """
        concepts = self.pairs % self.concept_count
        sums = np.asarray(self.postings.sum(axis=1)).ravel()
        centroids = [w / np.sqrt(np.bincount(concepts, w**2))[concepts] for w in (sums, sums**0.5)]
        shares = np.diff(self.postings.indptr) / self.text_counts[concepts]
        return np.stack([*centroids, shares], axis=1, dtype=np.float32)

    @cached_property
    def _centroids(self) -> tuple[Integers, Floats, Sparse]:
        """Return the common n-grams, their `[common, concepts]`, and the others' sparse rows."""
        ngrams, concepts = np.divmod(self.pairs, self.concept_count)
        counts = np.bincount(ngrams, minlength=BUCKETS)
        starts = np.concatenate([[0], counts.cumsum()]).astype(np.int32)
        means = (self._pair_statistics[:, 0] + self._pair_statistics[:, 1]) / 2
        rows = sparse.csr_array(
            (means, concepts.astype(np.int32), starts), (BUCKETS, self.concept_count)
        )
        is_common = counts > _COMMON_SHARE * self.concept_count
        common = rows[np.flatnonzero(is_common)].toarray()
        rows.data[is_common[ngrams]] = 0
        rows.eliminate_zeros()
        return np.flatnonzero(is_common), common, rows
