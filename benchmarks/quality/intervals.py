"""Macro AP over seeds, and paired bootstrap intervals for its differences."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sponge_core.evaluation.bootstrap import percentile_bounds, resample_weights, resampled_macro_ap


class MacroAp(NamedTuple):
    """A model's macro AP for each seed, and its mean over the seeds in each bootstrap resample."""

    by_seed: NDArray[np.float64]
    resampled: NDArray[np.float64]

    @classmethod
    def of(cls, targets: NDArray[np.bool_], seeds: Sequence[NDArray[np.floating]]) -> Self:
        """Score each seed's logits. Test sets of one size share resamples, which pairs them."""
        weights = resample_weights(range(len(targets)), 1000)
        scores = np.stack([resampled_macro_ap(targets, logits, weights) for logits in seeds])
        return cls(scores[:, 0], scores.mean(axis=0))

    @classmethod
    def mean(cls, scores: Sequence[Self]) -> Self:
        """Average the scores of several clinics."""
        return cls(*(np.mean(arrays, axis=0) for arrays in zip(*scores, strict=True)))

    def __str__(self) -> str:
        return mean_and_std(self.by_seed.tolist())

    def minus(self, other: Self) -> str:
        """Format this score minus `other`, with the 95% interval of the difference."""
        low, high = percentile_bounds(self.resampled - other.resampled)
        return f"{(self.by_seed - other.by_seed).mean():+.3f} ({low:+.3f} to {high:+.3f})"


def mean_and_std(values: Sequence[float]) -> str:
    """Format the mean and the sample standard deviation."""
    return f"{np.mean(values):.3f} ± {np.std(values, ddof=len(values) > 1):.3f}"
