"""Calibration mends overconfident logits, and the metrics of decisions are right."""

import numpy as np
import pytest

from sponge_core.evaluation.metrics import full_metrics
from sponge_core.evaluation.probabilities import calibration_error, probabilities
from sponge_core.inference.calibration import fit_calibration


def test_an_overconfident_model_is_put_right_on_other_notes():
    random = np.random.default_rng(0)
    true = random.normal(-3, 2, size=(2, 600, 40))
    dev, test = random.random(true.shape) < probabilities(true)
    fitted = fit_calibration(dev, 2 * true[0] + 3)
    assert (fitted.slope, fitted.shift) == pytest.approx((0.5, -1.5), abs=0.1)
    assert 0.15 < fitted.threshold < 0.45
    assert calibration_error(test, fitted.scaled(2 * true[1] + 3)) < 0.02
    assert calibration_error(test, 2 * true[1] + 3) > 0.2


def test_with_nothing_to_fit_it_changes_nothing():
    assert fit_calibration(np.zeros((3, 0), dtype=bool), np.zeros((3, 0))) == (1, 0, 0.5)


def test_metrics_of_decisions_against_a_count_by_hand():
    chances = np.array([[0.85, 0.65, *[0.05] * 8], [0.45, 0.65, *[0.05] * 7, 0.01]])
    targets = np.zeros((2, 10), dtype=bool)
    targets[0, 0] = targets[1, 1] = targets[1, 9] = True
    metrics = full_metrics(targets, np.log(chances / (1 - chances)), threshold=0.5)
    assert (metrics.micro_f1, metrics.macro_f1) == pytest.approx((4 / 6, (1 + 2 / 3 + 0) / 3))
    assert (metrics.precision_at_5, metrics.precision_at_8) == pytest.approx((2 / 10, 2 / 16))
    assert metrics.calibration_error == pytest.approx((0.15 + 0.3 + 0.45 + (1 - 0.76)) / 20)
