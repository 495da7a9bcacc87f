"""What a study file is refused for before anything is built."""

from collections.abc import Sequence

from coordinator.planning.planner import Plan
from deploy.study.study_file import StudyFile
from protocol.errors import RefusedError
from protocol.study.schedule import MOST_JOBS


def require_few_enough_jobs(file: StudyFile) -> None:
    studies = [arm.for_coordinator() for arm in file.arms]
    least = sum(max(s.trainings(len(one.order_of(s))) for s in one.schedules) for one in studies)
    if least > MOST_JOBS:
        _refuse(file, f"over {least:,}", ["fewer clinics in an order", "kind: chain"])
    plans = (Plan.of_study(one, tuple(one.clinics)) for one in studies)
    if (count := sum(1 for plan in plans for _ in plan.tasks())) > MOST_JOBS:
        _refuse(
            file, f"{count:,}", ["`evaluations: [genesis, final]`", "fewer clinics in an order"]
        )


def require_fit_for_a_pilot(file: StudyFile) -> None:
    for arm in file.arms:
        if arm.study.schedule.kind == "pooled":
            cause = "pooling takes notes from their clinics", "Remove it, or use fedavg"
        elif arm.settings.trains_backbone:
            changes = f"{arm.settings.method} trains the backbone, whose changes show notes' words"
            cause = changes, "Use the method sponge or adapter"
        else:
            continue
        raise RefusedError(
            f"{file.source.path}: {cause[0]}, so it is for simulation only. {cause[1]}."
        )


def _refuse(file: StudyFile, count: str, choices: Sequence[str]) -> None:
    arms = [f"fewer than its {len(file.arms)} methods and seeds"] if file.others else []
    raise RefusedError(
        f"{file.source.path}: the study has {count} jobs, and the limit is {MOST_JOBS:,}. "
        f"Try {', or '.join([*choices, *arms])}."
    )
