"""Thresholds and accuracies, against values worked out on paper."""

import numpy as np
import pytest

from sponge_core.term_normalization.accuracy import UNREACHABLE, Accuracy, threshold_for


def test_the_threshold_is_the_lowest_that_reaches_the_precision():
    scores, right = np.array([0.9, 0.8, 0.6, 0.6, 0.2]), np.array([1, 1, 1, 0, 0], dtype=bool)
    thresholds = [threshold_for(scores, right, precision) for precision in (1, 0.75, 0.5)]
    assert thresholds == pytest.approx([0.7, 0.4, 0.1])
    assert threshold_for(scores, ~right, 0.9) == UNREACHABLE


def test_accuracy_is_split_by_seen_concepts_and_by_answered_terms():
    ranked = np.array([[0, 1], [0, 1], [2, 0], [0, 1]])
    accuracy = Accuracy.of([0, 1, 2, 3], ranked, np.array([1, 1, 1, 0], dtype=bool), seen={0})
    assert accuracy == Accuracy(4, 3, 0.5, 1.0, 1 / 3, 0.75, 0.75, 2 / 3)


def test_a_mean_sums_the_counts_and_skips_missing_shares():
    splits = [Accuracy(4, 0, 1, 1, None, 1, 0, None), Accuracy(6, 2, 0, 0, 0.25, 1, 0, None)]
    assert Accuracy.mean(splits) == Accuracy(10, 2, 0.5, 0.5, 0.25, 1, 0, None)
