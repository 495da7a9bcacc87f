"""The accuracy of a term model, and the score below which the model should abstain."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

TOP_K = 5
UNREACHABLE = 1.001  # A threshold that no score reaches.


@dataclass(frozen=True)
class Accuracy:
    """The shares of right answers, overall and for concepts with and without training examples.

    A share of no terms is None. Only `answered` and `right_when_answered` use the threshold.
    """

    terms: int
    unseen_terms: int
    all: float | None
    seen: float | None
    unseen: float | None
    top_5: float | None
    answered: float | None
    right_when_answered: float | None
    lacking: dict[str, int] = field(default_factory=dict)
    """For each code that the ontology lacks, the number of rows that were left out."""

    @classmethod
    def of(
        cls,
        truth: Sequence[int],
        ranked: NDArray[np.int64],
        answered: NDArray[np.bool_],
        seen: Collection[int],
    ) -> Self:
        """Score the concepts `ranked` `[terms, ranks]`. `seen` concepts had training examples."""
        hits = ranked[:, :TOP_K] == np.array(truth)[:, None]
        right, known = hits[:, 0], np.isin(truth, list(seen))
        parts = (right, right[known], right[~known], hits.any(axis=1), answered, right[answered])
        shares = (float(part.mean()) if len(part) else None for part in parts)
        return cls(len(truth), int((~known).sum()), *shares)  # type: ignore[arg-type]

    @classmethod
    def mean(cls, splits: Sequence[Self]) -> Self:
        """Average the shares of several splits, and sum their counts."""
        means: dict[str, Any] = {}
        for name in ("all", "seen", "unseen", "top_5", "answered", "right_when_answered"):
            shares = [share for split in splits if (share := getattr(split, name)) is not None]
            means[name] = fmean(shares) if shares else None
        return cls(sum(s.terms for s in splits), sum(s.unseen_terms for s in splits), **means)


def threshold_for(scores: NDArray[np.float32], right: NDArray[np.bool_], precision: float) -> float:
    """Return the lowest threshold at which the answers reach this precision."""
    order = np.argsort(-scores, kind="stable")
    falling, precisions = scores[order], right[order].cumsum() / np.arange(1, len(order) + 1)
    ends_tie = np.append(falling[1:] < falling[:-1], True)
    if not len(enough := np.flatnonzero(ends_tie & (precisions >= precision))):
        return UNREACHABLE
    # Halfway to the next score, so that rounding moves no dev term across the threshold.
    return float(np.append(falling, 0)[enough[-1] : enough[-1] + 2].mean())
