"""Decides whether a trained checkpoint is passed, so that training goes on from it, or is held.

Its judges are other clinics. Each scores the checkpoint and its parent on its own dev notes with
the newest head, which is the one that the next clinic would start from. The checkpoint is held if
the judges' mean macro AUROC falls by more than the study's margin.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

from coordinator.planning.history import History
from coordinator.planning.planner import Task
from protocol.jobs.results import Evaluation
from protocol.study.sequences import ClinicSequence, contributors
from protocol.study.study import Amendment

FULL_VOTE = 50
"""A judge with fewer dev notes counts for less. A judge with more does not drown the others."""
FEW_NOTES = 100
"""With fewer dev notes than this at all judges together, the margin widens as the noise does."""


class Vote(NamedTuple):
    """One judge's fall in macro AUROC from parent to child, and its number of dev notes."""

    fall: float
    notes: int

    @classmethod
    def between(cls, parent: Evaluation, child: Evaluation) -> "Vote | None":
        """Compare one judge's two evaluations. Return None if either has no dev score."""
        before, after = parent.score("dev", "newest"), child.score("dev", "newest")
        if before and after and before.macro_auroc is not None and after.macro_auroc is not None:
            return cls(before.macro_auroc - after.macro_auroc, after.notes)
        return None


def weigh_votes(votes: Collection[Vote], margin: float) -> tuple[float, float]:
    """Return the votes' weighted mean fall, and the margin that this fall may not exceed."""
    weights = [min(vote.notes, FULL_VOTE) for vote in votes]
    fall = sum(vote.fall * weight for vote, weight in zip(votes, weights, strict=True))
    notes = sum(vote.notes for vote in votes)
    return fall / sum(weights), margin * math.sqrt(max(1, FEW_NOTES / notes))


def judgements_due(history: History, overdue: Collection[ClinicSequence] = ()) -> list[Amendment]:
    """Judge each checkpoint whose judges have all answered or were skipped, and the `overdue`."""
    plan, judgements = history.plan, []
    for sequence in sorted(history.unjudged):
        judges = plan.judges(sequence, plan.clinics)
        tasks = (Task("evaluate", s, judge) for judge in judges for s in (sequence[:-1], sequence))
        unfinished = [task for task in tasks if task not in history.finished]
        if sequence in overdue or plan.skipped_evaluations.issuperset(unfinished):
            absent = tuple(dict.fromkeys(task.clinic for task in unfinished))
            judgements.append(_judge(history, sequence, history.clinics, absent))
    return judgements


def judgements_without(history: History, clinic: str) -> list[Amendment]:
    """Return the judgements that change without `clinic`'s votes. Admissions always stand."""
    others = tuple(name for name in history.clinics if name != clinic)
    return [
        judgement
        for sequence, earlier in history.judgements.items()
        if earlier.action != "admit" and set(contributors(sequence)) <= set(others)
        if (judgement := _judge(history, sequence, others, ())).action != earlier.action
    ]


def _judge(
    history: History, sequence: ClinicSequence, clinics: tuple[str, ...], absent: tuple[str, ...]
) -> Amendment:
    """Pass or hold a checkpoint by the votes of those of its judges that are among `clinics`."""
    assert history.submission.study.judging is not None
    parent_and_child = history.stored[sequence[:-1]], history.stored[sequence]
    votes = {}
    for judge in history.plan.judges(sequence, clinics):
        before, after = (history.evaluations.get((stored.id, judge)) for stored in parent_and_child)
        if before and after and (vote := Vote.between(before, after)):
            votes[judge] = vote
    harmful, cause = False, "no other clinic gave a dev score"
    if votes:
        fall, margin = weigh_votes(votes.values(), history.submission.study.judging.margin)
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
