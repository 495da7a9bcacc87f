"""Macro AP on many resamples of the notes at once."""

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray


def resample_weights(patients: Sequence[Hashable], count: int) -> NDArray[np.float64]:
    """`[1 + count, notes]`: how often each is drawn with its patient. The first is as they are."""
    numbers = {patient: place for place, patient in enumerate(dict.fromkeys(patients))}
    size = len(numbers)
    draws = np.random.default_rng(0).multinomial(size, [1 / size] * size, count)
    return np.vstack([np.ones(size), draws])[:, [numbers[patient] for patient in patients]]


def resampled_macro_ap(
    targets: NDArray[np.bool_], logits: NDArray[np.floating], weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    """`[resamples]`, from `[notes, categories]` twice and `[resamples, notes]`. NaN with no hit."""
    total, scored = np.zeros((2, len(weights)))
    for column in np.flatnonzero(targets.any(axis=0)):
        order = np.argsort(-logits[:, column], kind="stable")
        hits, falling = np.flatnonzero(targets[order, column]), -logits[order, column]
        # Notes that tie are all counted at the last of them.
        ends = np.searchsorted(falling, falling[hits], side="right") - 1
        above = weights[:, order[: ends[-1] + 1]].cumsum(axis=1)[:, ends]
        own = weights[:, order[hits]]
        right = own.cumsum(axis=1)[:, np.searchsorted(hits, ends, side="right") - 1]
        total += (right / above.clip(min=1) * own).sum(axis=1) / own.sum(axis=1).clip(min=1)
        scored += own.any(axis=1)
    return np.asarray(total / np.where(scored, scored, np.nan))


def percentile_interval(resampled: NDArray[np.float64]) -> tuple[float, float]:
    """The 95% interval of the first figure, with the median of the others moved onto it.

    A resample loses rare categories and repeats hits, which lifts macro AP by more than its spread.
    """
    low, middle, high = np.nanpercentile(resampled[1:], [2.5, 50, 97.5])
    return float(resampled[0] - (middle - low)), float(resampled[0] + (high - middle))
