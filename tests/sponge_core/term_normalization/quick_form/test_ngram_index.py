"""The n-gram index, against plain matrix products."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import normalize

from sponge_core.term_normalization.quick_form.ngram_index import (
    NgramIndex,
    fit_idf,
    hash_ngrams,
    idf_vectors,
)


@given(st.lists(st.text("ab c", min_size=1, max_size=8).filter(str.strip), min_size=5, max_size=9))
def test_the_index_finds_each_candidates_nearest_text(texts):
    ngrams, concepts = hash_ngrams(texts[2:]), np.arange(len(texts) - 2) % 3
    idf = fit_idf(ngrams, concepts)
    queries, norms = idf_vectors(hash_ngrams(texts[:2]), idf)
    index = NgramIndex.from_arrays(NgramIndex.build(ngrams, idf, concepts, 4).to_arrays(), 4)
    _, matches = index.match(queries, norms, np.array([[2, 0]] * 2))
    cosines = (queries @ idf_vectors(ngrams, idf)[0].T).toarray()
    wanted = np.stack([cosines[:, concepts == concept].max(axis=1) for concept in (2, 0)], axis=1)
    assert matches.max_by_candidate(matches.cosines, (2, 2)) == pytest.approx(wanted, abs=1e-5)


def test_retrieval_adds_common_and_rare_ngrams():
    ngrams, concepts = hash_ngrams([f"acute {c * 4}" for c in "abcdefghijklmnop"]), np.arange(16)
    idf = fit_idf(ngrams, concepts)
    queries, _ = idf_vectors(hash_ngrams(["acute cccc", "z"]), idf)
    texts, _ = idf_vectors(ngrams, idf)
    centroids = (texts + normalize(texts.sqrt())) / 2
    scores = NgramIndex.build(ngrams, idf, concepts, 16).retrieval_scores(queries)
    assert scores == pytest.approx((queries @ centroids.T).toarray(), abs=1e-5)
    assert scores[0].argmax() == 2
