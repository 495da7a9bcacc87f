"""Which figures may leave, given the clinic's rare categories. These are pure functions."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from protocol.checkpoints.manifest import rounded_count
from protocol.study.clinic import Privacy

FEWEST_POOLED = 5
"""A mean over fewer categories than this is nearly a figure about each of them."""


def scored_categories(
    in_split: NDArray[np.bool_], counts: NDArray[np.integer], privacy: Privacy
) -> NDArray[np.bool_]:
    """`[categories]`: those that a split's metrics may cover.

    `in_split` is `[notes, categories]`, and `counts` is over all the clinic's notes. A rare
    category is left out unless it is one of many, and then nothing shows whether it has any note.
    """
    can_be_scored = in_split.any(axis=0) & ~in_split.all(axis=0)
    pooled = privacy.rare_categories == "learn" and can_be_scored.sum() >= FEWEST_POOLED
    return np.asarray(
        can_be_scored if pooled else can_be_scored & (counts >= privacy.smallest_count)
    )


def calibrated_categories(counts: NDArray[np.integer], privacy: Privacy) -> NDArray[np.bool_]:
    """`[categories]`: those that a calibration may rest on. It tells their joint base rate."""
    pooled = privacy.rare_categories == "learn" and (counts > 0).sum() >= FEWEST_POOLED
    return np.asarray((counts >= privacy.smallest_count) | pooled)


def may_give_losses(counts: NDArray[np.integer], privacy: Privacy) -> bool:
    """The loss over a few categories tells their base rates. `counts` is of the training notes."""
    return bool((counts > 0).sum() >= FEWEST_POOLED or (counts >= privacy.smallest_count).all())


def coarse_counts(counts: NDArray[np.integer], privacy: Privacy) -> tuple[int, ...]:
    """Of the training notes. A rare category cannot be told from one with none."""
    return tuple(rounded_count(n) if n >= privacy.smallest_count else 0 for n in counts.tolist())


def groups_to_show(sizes: NDArray[np.integer]) -> NDArray[np.bool_]:
    """`[groups]`, from their numbers of scored categories.

    The mean over all categories leaves too, so what is held back must not be a mean over few.
    """
    shown = sizes >= FEWEST_POOLED
    if 0 < sizes[~shown].sum() < FEWEST_POOLED and shown.any():
        shown[np.where(shown, sizes, np.inf).argmin()] = False
    return shown


def rounded_shares(counts: Sequence[int]) -> tuple[float, ...]:
    # Counts, or shares with more digits, would give away the exact number of training notes.
    return tuple(round(count / sum(counts), 2) for count in counts)
