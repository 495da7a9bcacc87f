"""Whether the chain may go on from a checkpoint. These are pure functions.

Its judges are the other clinics. Each scores it and its parent on its own dev notes with the newest
head, which is the one that the next clinic would start from.
"""

import math
from collections.abc import Collection, Iterable
from typing import NamedTuple

from coordinator.planning.history import History
from coordinator.planning.planner import Task
from protocol.jobs.results import Evaluation
from protocol.study.amendments import Amendment
from protocol.study.sequences import ClinicSequence, contributors

FULL_VOTE = 50
"""A judge with fewer dev notes counts for less. One with more does not drown the others."""
FEW_NOTES = 100
"""With fewer dev notes at all judges together the margin widens, as the noise does."""


class Vote(NamedTuple):
    fall: float
    """In macro AUROC, from the parent."""
    notes: int

    @classmethod
    def between(cls, parent: Evaluation, child: Evaluation) -> "Vote | None":
        """None from a judge that has no dev score."""
        before, after = (one.score("dev", "newest") for one in (parent, child))
        if before and after and before.macro_auroc is not None and after.macro_auroc is not None:
            return cls(before.macro_auroc - after.macro_auroc, after.notes)
        return None


def weigh(votes: Collection[Vote], margin: float) -> tuple[float, float]:
    """The mean fall, and the margin that it is held to."""
    weights = [min(vote.notes, FULL_VOTE) for vote in votes]
    fall = sum(vote.fall * weight for vote, weight in zip(votes, weights, strict=True))
    notes = sum(vote.notes for vote in votes)
    return fall / sum(weights), margin * math.sqrt(max(1, FEW_NOTES / notes))


def verdicts_due(history: History, overdue: Collection[ClinicSequence] = ()) -> list[Amendment]:
    """On each checkpoint whose judges have all answered, and on the `overdue` in any case."""
    verdicts = []
    for sequence in sorted(history.unjudged):
        owed = _owed(history, sequence, history.plan.clinics)
        if sequence in overdue or all(task in history.plan.dropped for task in owed):
            absent = tuple(dict.fromkeys(task.clinic for task in owed))
            verdicts.append(_verdict(history, sequence, history.clinics, absent))
    return verdicts


def verdicts_without(history: History, clinic: str) -> list[Amendment]:
    """Those that turn when `clinic` withdraws, as if it had never judged. An operator's stand."""
    judges = [name for name in history.clinics if name != clinic]
    return [
        again
        for sequence, earlier in history.verdicts.items()
        if earlier.action != "admit" and set(contributors(sequence)) <= set(judges)
        if (again := _verdict(history, sequence, judges, ())).action != earlier.action
    ]


def _owed(history: History, sequence: ClinicSequence, clinics: Iterable[str]) -> list[Task]:
    judges = history.plan.judges(sequence, tuple(clinics))
    tasks = (Task("evaluate", s, name) for name in judges for s in (sequence[:-1], sequence))
    return [task for task in tasks if task not in history.finished]


def _verdict(
    history: History, sequence: ClinicSequence, clinics: Iterable[str], absent: tuple[str, ...]
) -> Amendment:
    rule, votes = history.submission.study.judging, {}
    assert rule is not None
    pair = history.made[sequence[:-1]], history.made[sequence]
    for judge in history.plan.judges(sequence, tuple(clinics)):
        before, after = (history.evaluations.get((made.id, judge)) for made in pair)
        if before and after and (vote := Vote.between(before, after)):
            votes[judge] = vote
    harmful, cause = False, "no other clinic gave a dev score"
    if votes:
        fall, margin = weigh(votes.values(), rule.margin)
        judges = ", ".join(votes) if len(votes) <= 5 else f"{len(votes)} clinics"
        harmful = fall > margin
        cause = (
            f"its macro AUROC is {-fall:+.3f} from its parent's on the dev notes of {judges}, and "
            f"the margin is {-margin:+.3f}"
        )
    return Amendment(
        action="hold" if harmful else "pass",
        clinic=sequence[-1],
        sequence=sequence,
        absent=absent,
        cause=cause,
    )
