"""Refuses a study file that would give more jobs than a coordinator can plan."""

from collections.abc import Sequence
from pathlib import Path

from coordinator.planning.planner import Plan
from protocol.errors import RefusedError
from protocol.study.schedule import MOST_JOBS
from protocol.study.study import Study


def require_few_enough_jobs(arms: Sequence[Study], file: Path) -> None:
    """Raise `RefusedError` if the arms of the study file `file` have too many jobs in all."""
    # Listing the jobs of a huge study would take too long, so a lower bound is checked first.
    count = sum(max(s.count_trainings(len(arm.order_of(s))) for s in arm.schedules) for arm in arms)
    if count > MOST_JOBS:
        jobs, fixes = f"over {count:,}", ["fewer clinics in an order", "kind: chain"]
    else:
        count = sum(1 for arm in arms for _ in Plan.of_study(arm, tuple(arm.clinics)).tasks())
        jobs, fixes = f"{count:,}", ["`evaluations: [genesis, final]`", "fewer clinics in an order"]
    if len(arms) > 1:
        fixes.append(f"fewer than its {len(arms)} methods and seeds")
    if count > MOST_JOBS:
        raise RefusedError(
            f"{file}: the study has {jobs} jobs, and the limit is {MOST_JOBS:,}. "
            f"Try {', or '.join(fixes)}."
        )
