"""Macro AP over seeds, and paired bootstrap intervals for its differences."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sponge_core.evaluation.bootstrap import resample_weights, resampled_macro_ap

RESAMPLES = 1000


class Scored(NamedTuple):
    """Macro AP."""

    by_seed: NDArray[np.float64]
    resampled: NDArray[np.float64]
    """Of the mean over seeds. All that are made from as many notes share their resamples."""

    @classmethod
    def of(cls, targets: NDArray[np.bool_], seeds: Sequence[NDArray[np.floating]]) -> "Scored":
        """Each is `[notes, categories]`."""
        weights = resample_weights(range(len(targets)), RESAMPLES)
        found = np.stack([resampled_macro_ap(targets, logits, weights) for logits in seeds])
        return cls(found[:, 0], found[:, 1:].mean(axis=0))

    @classmethod
    def mean(cls, several: Sequence["Scored"]) -> "Scored":
        return cls(*(np.mean(own, axis=0) for own in zip(*several, strict=True)))

    def __str__(self) -> str:
        return spread(self.by_seed.tolist())

    def less(self, other: "Scored") -> str:
        low, high = np.nanpercentile(self.resampled - other.resampled, [2.5, 97.5])
        return f"{(self.by_seed - other.by_seed).mean():+.3f} ({low:+.3f} to {high:+.3f})"


def spread(values: Sequence[float]) -> str:
    return f"{np.mean(values):.3f} ± {np.std(values, ddof=len(values) > 1):.3f}"
