"""How well an attacker's guesses tell members from others, with bootstrap intervals."""

from collections.abc import Hashable, Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, ConfigDict

FALSE_POSITIVES = 0.01
FEWEST = 5
"""Of members and of others. With fewer there is nothing to measure."""

Target = Literal["notes", "words", "categories"]
_RESAMPLES = 1000


class Estimate(BaseModel):
    """With its 95% interval."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    value: float
    low: float
    high: float


class Attack(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    target: Target
    method: str
    members: int
    others: int
    auroc: Estimate
    tpr_at_1_percent_fpr: Estimate
    succeeds: bool
    """Whether all of the AUROC's interval lies above chance."""


def score_attacks(
    target: Target,
    is_member: ArrayLike,
    groups: Sequence[Hashable],
    guesses: dict[str, NDArray[np.floating]],
) -> list[Attack]:
    """An attack for each method in `guesses`, where higher means a member.

    A patient's notes are alike, so whole `groups` are resampled, and each side on its own.
    """
    member = np.asarray(is_member, dtype=np.bool_)
    if min(member.sum(), (~member).sum()) < FEWEST:
        return []
    weights = np.ones((1 + _RESAMPLES, len(member)))
    random = np.random.default_rng(0)
    for side in map(np.flatnonzero, (member, ~member)):
        numbers: dict[Hashable, int] = {}
        own = [numbers.setdefault(groups[place], len(numbers)) for place in side.tolist()]
        even = np.full(len(numbers), 1 / len(numbers))
        weights[1:, side] = random.multinomial(len(numbers), even, _RESAMPLES)[:, own]
    attacks = []
    for method, guess in guesses.items():
        auroc, tpr = map(_estimate, _curves(member, guess, weights))
        attacks.append(
            Attack(
                target=target,
                method=method,
                members=int(member.sum()),
                others=int((~member).sum()),
                auroc=auroc,
                tpr_at_1_percent_fpr=tpr,
                succeeds=auroc.low > 0.5,
            )
        )
    return attacks


def _curves(
    member: NDArray[np.bool_], guess: NDArray[np.floating], weights: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The AUROC and the true-positive rate for each row of `weights` `[resamples, items]`."""
    order = np.argsort(-guess, kind="stable")
    ends = np.flatnonzero(np.append(np.diff(guess[order]) != 0, True))
    sums = ((weights * side)[:, order].cumsum(axis=1)[:, ends] for side in (member, ~member))
    tpr, fpr = (np.pad(one / one[:, -1:], ((0, 0), (1, 0))) for one in sums)
    auroc = np.asarray(np.trapezoid(tpr, fpr, axis=1))
    return auroc, np.where(fpr <= FALSE_POSITIVES, tpr, 0).max(axis=1)


def _estimate(values: NDArray[np.float64]) -> Estimate:
    low, high = np.quantile(values[1:], (0.025, 0.975))
    return Estimate(value=round(values[0], 4), low=round(low, 4), high=round(high, 4))
