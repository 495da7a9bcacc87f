"""Scoring a membership attack: how well its guesses tell training data from other data."""

from collections.abc import Hashable, Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel

from sponge_core.evaluation.bootstrap import percentile_bounds, resample_weights

Target = Literal["notes", "words", "categories"]
_FEWEST_PER_SIDE = 5
_RESAMPLES = 1000


class Estimate(BaseModel, frozen=True, extra="forbid"):
    """A metric with its 95% bootstrap interval."""

    value: float
    low: float
    high: float


class Attack(BaseModel, frozen=True, extra="forbid"):
    """The result of one attack on `members`, which were trained on, and `others`."""

    target: Target
    method: str
    members: int
    others: int
    auroc: Estimate
    tpr_at_1_percent_fpr: Estimate
    succeeds: bool
    """Whether the AUROC's whole interval lies above chance."""


def score_attacks(
    target: Target,
    is_member: ArrayLike,
    patients: Sequence[Hashable],
    guesses: dict[str, NDArray[np.floating]],
) -> list[Attack]:
    """Score each method's `guesses`, where higher means a member. Too few items give no result."""
    member = np.asarray(is_member, dtype=np.bool_)
    members, others = np.flatnonzero(member), np.flatnonzero(~member)
    if min(len(members), len(others)) < _FEWEST_PER_SIDE:
        return []
    weights, random = np.empty((1 + _RESAMPLES, len(member))), np.random.default_rng(0)
    for side in (members, others):
        weights[:, side] = resample_weights([patients[int(n)] for n in side], _RESAMPLES, random)
    metrics = {method: _roc_metrics(member, guess, weights) for method, guess in guesses.items()}
    return [
        Attack(
            target=target,
            method=method,
            members=len(members),
            others=len(others),
            auroc=auroc,
            tpr_at_1_percent_fpr=tpr,
            succeeds=auroc.low > 0.5,
        )
        for method, (auroc, tpr) in metrics.items()
    ]


def _roc_metrics(
    member: NDArray[np.bool_], guess: NDArray[np.floating], weights: NDArray[np.float64]
) -> tuple[Estimate, Estimate]:
    """Estimate the AUROC, and the true-positive rate at 1% false positives."""
    order = np.argsort(-guess, kind="stable")
    ends = np.flatnonzero(np.append(np.diff(guess[order]) != 0, True))
    sums = ((weights * side)[:, order].cumsum(axis=1)[:, ends] for side in (member, ~member))
    tpr, fpr = (np.pad(counts / counts[:, -1:], ((0, 0), (1, 0))) for counts in sums)
    aurocs = np.asarray(np.trapezoid(tpr, fpr, axis=1))
    return _estimate(aurocs), _estimate(np.where(fpr <= 0.01, tpr, 0).max(axis=1))


def _estimate(resampled: NDArray[np.float64]) -> Estimate:
    low, high = percentile_bounds(resampled)
    return Estimate(value=round(resampled[0], 4), low=round(low, 4), high=round(high, 4))
