"""How often a term model is right, and from which score it should answer. Pure functions."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields
from statistics import fmean
from typing import Self

import numpy as np
from numpy.typing import NDArray

TOP = 5
DEFAULT_THRESHOLD = 0.5
NEVER = 1.001
"""A threshold that no score reaches."""


@dataclass(frozen=True)
class Accuracy:
    """Each fraction is None if there is no such term. Only the last two heed the threshold."""

    terms: int
    unseen_terms: int
    all: float | None
    seen: float | None
    unseen: float | None
    top_5: float | None
    answered: float | None
    right_when_answered: float | None
    lacking: dict[str, int] = field(default_factory=dict)
    """The rows of each code that the ontology lacks. They are left out."""

    @classmethod
    def of(
        cls,
        truth: Sequence[int],
        ranked: NDArray[np.int64],
        answered: NDArray[np.bool_],
        seen: Collection[int],
    ) -> Self:
        """`ranked` is `[terms, best concepts]`."""
        hits = ranked[:, :TOP] == np.array(truth)[:, None]
        right, known = hits[:, 0], np.isin(truth, list(seen))
        parts = (right, right[known], right[~known], hits.any(axis=1), answered, right[answered])
        every, usual, new, top, said, sure = (float(p.mean()) if len(p) else None for p in parts)
        return cls(len(truth), int((~known).sum()), every, usual, new, top, said, sure)

    @classmethod
    def mean(cls, several: Sequence[Self]) -> Self:
        """The counts are summed."""
        means = {}
        for name in [one.name for one in fields(cls)][2:-1]:
            own = [value for one in several if (value := getattr(one, name)) is not None]
            means[name] = fmean(own) if own else None
        counts = sum(one.terms for one in several), sum(one.unseen_terms for one in several)
        return cls(*counts, **means)  # type: ignore[arg-type]


def threshold_for(scores: NDArray[np.float32], right: NDArray[np.bool_], precision: float) -> float:
    """The lowest score from which this share of the answers is right."""
    order = np.argsort(-scores, kind="stable")
    falling, shares = scores[order], right[order].cumsum() / np.arange(1, len(order) + 1)
    ends = np.append(falling[1:] < falling[:-1], True)
    if not len(enough := np.flatnonzero(ends & (shares >= precision))):
        return NEVER
    # Halfway to the next, so that rounding moves no term of dev across it.
    return float(np.append(falling, 0)[enough[-1] : enough[-1] + 2].mean())
