"""Probabilities that mean what they say, among each note's likeliest categories."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

TOP = 10
_BINS = 10
_THRESHOLDS = np.arange(1, 50) / 50
# A handful of dev notes must not undo what training found.
_PULL_TO_IDENTITY = 2.0

Logits = NDArray[np.floating]
Targets = NDArray[np.bool_]


class Calibration(NamedTuple):
    """Platt's scaling, and the probability from which a category is then said to apply."""

    slope: float = 1.0
    shift: float = 0.0
    threshold: float = 0.5

    @classmethod
    def fit(cls, targets: Targets, logits: Logits) -> "Calibration":
        """Both are `[notes, categories]`. The threshold is that of the best micro F1."""
        from scipy.optimize import minimize

        if not targets.any():
            return cls()
        truth, found = top_pairs(targets, logits.astype(np.float64), TOP)

        def loss(line: NDArray[np.float64]) -> float:
            scaled = line[0] * found + line[1]
            fit = np.logaddexp(0, np.where(truth, -scaled, scaled)).sum()
            return float(fit + _PULL_TO_IDENTITY * ((line[0] - 1) ** 2 + line[1] ** 2))

        slope, shift = minimize(loss, [1, 0], bounds=[(0.1, 10), (-20, 20)]).x.round(2).tolist()
        chances = probabilities(cls(slope, shift).scaled(logits))

        def f1(threshold: float) -> float:
            said = chances >= threshold
            return float((said & targets).sum() / (said.sum() + targets.sum()))

        return cls(slope, shift, float(max(_THRESHOLDS, key=lambda t: (f1(t), -abs(t - 0.5)))))

    def scaled(self, logits: Logits) -> NDArray[np.float64]:
        return self.slope * logits.astype(np.float64) + self.shift


def probabilities(logits: Logits) -> NDArray[np.float64]:
    return np.asarray(np.exp(-np.logaddexp(0, -logits.astype(np.float64))))


def top_pairs(targets: Targets, logits: Logits, top: int) -> tuple[Targets, Logits]:
    """Both, `[notes, top]`, at each note's `top` categories."""
    best = np.argsort(-logits, axis=1, kind="stable")[:, :top]
    return np.take_along_axis(targets, best, axis=1), np.take_along_axis(logits, best, axis=1)


def calibration_error(targets: Targets, logits: Logits) -> float:
    """The expected calibration error of each note's top ten, in ten bins of equal width."""
    truth, found = top_pairs(targets, logits, TOP)
    chances = probabilities(found).ravel()
    bins = (chances * _BINS).astype(int).clip(max=_BINS - 1)
    return float(np.abs(np.bincount(bins, weights=chances - truth.ravel())).sum() / len(chances))
