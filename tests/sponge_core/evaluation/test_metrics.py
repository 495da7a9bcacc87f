"""Ranking metrics, against values worked out on paper and against scikit-learn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from sponge_core.evaluation.metrics import ranking_metrics


def test_values_worked_out_on_paper():
    # The third category is on no note and the fourth on all, so neither is scored.
    targets = np.array([[1, 0, 0, 1], [0, 1, 0, 1], [1, 0, 0, 1], [0, 0, 0, 1]], dtype=bool)
    scores = np.array([[9, 1, 0, 0], [8, 7, 0, 0], [6, 2, 0, 0], [3, 4, 0, 0]], dtype=float)
    metrics = ranking_metrics(targets, scores)
    assert (metrics.notes, metrics.categories) == (4, 2)
    assert metrics.macro_auroc == pytest.approx((3 / 4 + 1) / 2)
    assert metrics.micro_auroc == pytest.approx(13 / 15)
    assert metrics.macro_ap == pytest.approx(((1 + 2 / 3) / 2 + 1) / 2)
    assert metrics.macro_prauc == pytest.approx((1 / 2 + (1 / 2 + 2 / 3) / 4 + 1) / 2)


def test_no_metric_is_made_up_when_nothing_can_be_scored():
    metrics = ranking_metrics(np.ones((1, 3), dtype=bool), np.zeros((1, 3)))
    assert (metrics.categories, metrics.macro_ap) == (0, None)


@given(st.integers(0, 1000))
def test_the_metrics_equal_scikit_learns_with_ties_too(seed):
    random = np.random.default_rng(seed)
    targets, scores = random.random((20, 2)) < 0.4, random.integers(5, size=(20, 2)) / 2
    targets[0], targets[1] = True, False
    metrics = ranking_metrics(targets, scores)
    curves = [reference.precision_recall_curve(targets[:, n], scores[:, n]) for n in (0, 1)]
    assert metrics.macro_auroc == pytest.approx(reference.roc_auc_score(targets, scores))
    assert metrics.macro_ap == pytest.approx(reference.average_precision_score(targets, scores))
    assert metrics.macro_prauc == pytest.approx(
        np.mean([reference.auc(r, p) for p, r, _ in curves])
    )
