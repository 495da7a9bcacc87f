"""Bootstrap intervals. A resample is a row of weights, so that all are scored at once."""

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray


def resample_weights(
    patients: Sequence[Hashable], count: int, random: np.random.Generator | int = 0
) -> NDArray[np.float64]:
    """Return `[1 + count, notes]`: how often each note is drawn. Row 0 is the sample itself.

    `patients` has each note's patient. A patient's notes are alike, so they are drawn together.
    """
    numbers = {patient: number for number, patient in enumerate(dict.fromkeys(patients))}
    size = len(numbers)
    draws = np.random.default_rng(random).multinomial(size, [1 / size] * size, count)
    return np.vstack([np.ones(size), draws])[:, [numbers[patient] for patient in patients]]


def resampled_macro_ap(
    targets: NDArray[np.bool_], logits: NDArray[np.floating], weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return the macro AP of `[notes, categories]` in each resample, or NaN without positives."""
    total, scored = np.zeros((2, len(weights)))
    for column in np.flatnonzero(targets.any(axis=0)):
        order = np.argsort(-logits[:, column], kind="stable")
        hits, negated = np.flatnonzero(targets[order, column]), -logits[order, column]
        # Notes that tie are all counted at the last of them.
        ends = np.searchsorted(negated, negated[hits], side="right") - 1
        retrieved = weights[:, order[: ends[-1] + 1]].cumsum(axis=1)[:, ends]
        positives = weights[:, order[hits]]
        right = positives.cumsum(axis=1)[:, np.searchsorted(hits, ends, side="right") - 1]
        precisions = right / retrieved.clip(min=1)
        total += (precisions * positives).sum(axis=1) / positives.sum(axis=1).clip(min=1)
        scored += positives.any(axis=1)
    return np.asarray(total / np.where(scored, scored, np.nan))


def percentile_bounds(resampled: NDArray[np.float64]) -> tuple[float, float]:
    """Return the 95% percentile interval of a metric, given for each row of `resample_weights`."""
    low, high = np.nanpercentile(resampled[1:], [2.5, 97.5])
    return low, high


def centered_interval(resampled: NDArray[np.float64]) -> tuple[float, float]:
    """Return `percentile_bounds`, shifted so that the resamples' median is the sample's value.

    A resample loses rare categories and repeats hits, which lifts macro AP by more than its spread.
    """
    low, high = percentile_bounds(resampled)
    median = np.nanpercentile(resampled[1:], 50)
    return float(resampled[0] - (median - low)), float(resampled[0] + (high - median))
