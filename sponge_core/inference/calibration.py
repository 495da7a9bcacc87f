"""Probabilities that mean what they say, among each note's likeliest categories."""

from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from sponge_core.evaluation.probabilities import TOP, Logits, Targets, probabilities, top_pairs
from sponge_core.model.files import Calibration, ModelFiles

if TYPE_CHECKING:
    pass


_THRESHOLDS = np.arange(1, 50) / 50
# A handful of dev notes must not undo what training found.
_PULL_TO_IDENTITY = 2.0


def fit_calibration(targets: Targets, logits: Logits) -> Calibration:
    """Both are `[notes, categories]`. The threshold is that of the best micro F1."""
    from scipy.optimize import minimize

    if not targets.any():
        return Calibration()
    truth, found = top_pairs(targets, logits.astype(np.float64), TOP)

    def loss(line: NDArray[np.float64]) -> float:
        scaled = line[0] * found + line[1]
        fit = np.logaddexp(0, np.where(truth, -scaled, scaled)).sum()
        return float(fit + _PULL_TO_IDENTITY * ((line[0] - 1) ** 2 + line[1] ** 2))

    slope, shift = minimize(loss, [1, 0], bounds=[(0.1, 10), (-20, 20)]).x.round(2).tolist()
    chances = probabilities(Calibration(slope, shift).scaled(logits))

    def f1(threshold: float) -> float:
        said = chances >= threshold
        return float((said & targets).sum() / (said.sum() + targets.sum()))

    return Calibration(slope, shift, float(max(_THRESHOLDS, key=lambda t: (f1(t), -abs(t - 0.5)))))


def chosen_calibration(files: ModelFiles, best_on: str | None) -> Calibration:
    """That of the dev set `best_on`. With none, each head's own scaling is left to stand."""
    thresholds = [one.threshold for one in files.calibrations.values()]
    usual = Calibration(threshold=round(fmean(thresholds), 2)) if thresholds else Calibration()
    return files.calibrations.get(best_on or "", usual)
