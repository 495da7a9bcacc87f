"""Probabilities from logits, and their calibration error. NumPy is all that it needs."""

import numpy as np
from numpy.typing import NDArray

TOP = 10
_BINS = 10

Logits = NDArray[np.floating]
Targets = NDArray[np.bool_]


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
