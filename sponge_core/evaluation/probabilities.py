"""Probabilities from logits, and their calibration error, with NumPy alone."""

import numpy as np
from numpy.typing import NDArray

_BINS = 10

Logits = NDArray[np.floating]
Targets = NDArray[np.bool_]


def probabilities(logits: Logits) -> NDArray[np.float64]:
    """Apply the sigmoid, in double precision and without overflow."""
    return np.asarray(np.exp(-np.logaddexp(0, -logits.astype(np.float64))))


def top_pairs(targets: Targets, logits: Logits, top: int = 10) -> tuple[Targets, Logits]:
    """Return the targets and the logits of each note's `top` categories, both `[notes, top]`."""
    best = np.argsort(-logits, axis=1, kind="stable")[:, :top]
    return np.take_along_axis(targets, best, axis=1), np.take_along_axis(logits, best, axis=1)


def calibration_error(targets: Targets, logits: Logits) -> float:
    """Return the expected calibration error of each note's top ten, in ten equal-width bins."""
    truth, top_logits = top_pairs(targets, logits)
    predicted = probabilities(top_logits).ravel()
    bins = (predicted * _BINS).astype(int).clip(max=_BINS - 1)
    return float(np.abs(np.bincount(bins, weights=predicted - truth.ravel())).sum() / truth.size)
