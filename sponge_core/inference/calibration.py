"""Fitting Platt's scaling, which calibrates the probabilities of each note's top ten categories."""

import numpy as np
from numpy.typing import NDArray

from sponge_core.evaluation.probabilities import Logits, Targets, probabilities, top_pairs
from sponge_core.model.files import Calibration

_THRESHOLDS = np.arange(1, 50) / 50
# A handful of dev notes must not undo what training has learnt.
_PULL_TO_IDENTITY = 2.0


def fit_calibration(targets: Targets, logits: Logits) -> Calibration:
    """Fit a slope and shift on `[notes, categories]`, then the threshold of the best micro F1."""
    from scipy.optimize import minimize

    if not targets.any():
        return Calibration()
    truth, top_logits = top_pairs(targets, logits.astype(np.float64))

    def loss(line: NDArray[np.float64]) -> float:
        scaled = line[0] * top_logits + line[1]
        fit = np.logaddexp(0, np.where(truth, -scaled, scaled)).sum()
        return float(fit + _PULL_TO_IDENTITY * ((line[0] - 1) ** 2 + line[1] ** 2))

    slope, shift = minimize(loss, [1, 0], bounds=[(0.1, 10), (-20, 20)]).x.round(2).tolist()
    chances = probabilities(Calibration(slope, shift).scaled(logits))

    def f1(threshold: float) -> float:
        predicted = chances >= threshold
        return float((predicted & targets).sum() / (predicted.sum() + targets.sum()))

    return Calibration(slope, shift, float(max(_THRESHOLDS, key=lambda t: (f1(t), -abs(t - 0.5)))))
