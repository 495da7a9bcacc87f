"""Bootstrap resamples and intervals, and the coordinator's twin of them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import bootstrap

from coordinator.report.tables.table import Cell, average_rows
from sponge_core.evaluation.bootstrap import (
    centered_interval,
    percentile_bounds,
    resample_weights,
    resampled_macro_ap,
)
from sponge_core.evaluation.metrics import ranking_metrics


@given(st.integers(0, 1000))
def test_a_resample_has_the_macro_ap_of_its_notes(seed):
    random = np.random.default_rng(seed)
    targets, logits = random.random((30, 3)) < 0.3, random.integers(6, size=(30, 3)) / 2
    weights = resample_weights([note // 2 for note in range(30)], 1)
    assert (weights[:, ::2] == weights[:, 1::2]).all()
    for counts, macro_ap in zip(weights, resampled_macro_ap(targets, logits, weights), strict=True):
        rows = np.repeat(np.arange(30), counts.astype(int))
        assert macro_ap == pytest.approx(ranking_metrics(targets[rows], logits[rows]).macro_ap)


def test_an_interval_holds_its_figure_though_categories_are_rare():
    random = np.random.default_rng(0)
    targets = random.random((150, 200)) < 0.015
    logits = random.normal(size=targets.shape) + 1.5 * targets
    resampled = resampled_macro_ap(targets, logits, resample_weights(range(150), 200))
    low, high = centered_interval(resampled)
    assert low < resampled[0] < high
    assert resampled[0] < np.percentile(resampled[1:], 2.5)
    assert high - low == pytest.approx(np.ptp(np.percentile(resampled[1:], [2.5, 97.5])))


def core_interval(values):
    return percentile_bounds(resample_weights(range(len(values)), 1000) @ values / len(values))


def coordinator_interval(values):
    (row,) = average_rows([((), {"metric": Cell(value)}) for value in values], ("metric",))
    return row.cells[0].low, row.cells[0].high


@pytest.mark.parametrize("interval_of", [core_interval, coordinator_interval])
def test_both_bootstraps_give_scipys_interval_of_a_mean(interval_of):
    random = np.random.default_rng(1)
    values = random.exponential(size=40)
    wanted = bootstrap([values], np.mean, method="percentile", random_state=random)
    low, high = wanted.confidence_interval
    # The ends of a 90% interval would be off by 8% of the width.
    assert interval_of(values) == pytest.approx((low, high), abs=0.05 * (high - low))
