"""Macro AP over seeds, and paired bootstrap intervals for its differences."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

RESAMPLES = 1000


class Scored(NamedTuple):
    """Macro AP."""

    by_seed: NDArray[np.float64]
    resampled: NDArray[np.float64]
    """Of the mean over seeds. All that are made from as many notes share their resamples."""

    @classmethod
    def of(cls, targets: NDArray[np.bool_], seeds: Sequence[NDArray[np.floating]]) -> "Scored":
        """Each is `[notes, categories]`."""
        count = len(targets)
        draws = np.random.default_rng(0).multinomial(count, [1 / count] * count, RESAMPLES)
        weights = np.vstack([np.ones(count), draws])
        found = np.stack([_macro_ap(targets, logits, weights) for logits in seeds])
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


def _macro_ap(
    targets: NDArray[np.bool_], logits: NDArray[np.floating], weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    """`[resamples]`, from how often each has each note: `[resamples, notes]`."""
    total, scored = np.zeros((2, len(weights)))
    for column in np.flatnonzero(targets.any(axis=0)):
        order = np.argsort(-logits[:, column])
        hits = np.flatnonzero(targets[order, column])
        above = weights[:, order[: hits[-1] + 1]].cumsum(axis=1)[:, hits]
        own = weights[:, order[hits]]
        precision = own.cumsum(axis=1) / above.clip(min=1)
        total += (precision * own).sum(axis=1) / own.sum(axis=1).clip(min=1)
        scored += own.any(axis=1)
    return np.asarray(total / np.where(scored, scored, np.nan))
