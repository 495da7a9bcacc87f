"""Which jobs a study has, and which are ready. These are pure functions."""

from collections.abc import Collection, Mapping

from protocol.exchange import Offer
from protocol.jobs import Job, Kind, job_seed
from protocol.manifest import Manifest
from protocol.study import Schedule, Study, Submission

Sequence = tuple[str, ...]

DEFAULT_LAPS = 2


def endpoints(study: Study, schedule: Schedule) -> list[Sequence]:
    """The sequences at which a schedule ends."""
    order = study.order_of(schedule)
    if schedule.kind == "local":
        return [(clinic,) for clinic in order]
    return [order * (schedule.laps or DEFAULT_LAPS) if schedule.kind == "ring" else order]


def sequences_of(study: Study, schedule: Schedule) -> list[Sequence]:
    """Every sequence that a schedule trains, each after its parent."""
    return [end[: length + 1] for end in endpoints(study, schedule) for length in range(len(end))]


def sequences(study: Study) -> list[Sequence]:
    """The genesis, then what all schedules train. Schedules that start alike share checkpoints."""
    trained = (sequence for one in study.schedules for sequence in sequences_of(study, one))
    return [(), *dict.fromkeys(trained)]


def job_count(study: Study) -> int:
    checkpoints = len(sequences(study))
    return checkpoints - 1 + checkpoints * len(study.clinics)


def ready(
    submission: Submission, checkpoints: Mapping[Sequence, Manifest], finished: Collection[str]
) -> list[Offer]:
    """The jobs whose parent exists and whose id is not among `finished`. Training comes first."""
    study, study_id = submission.study, submission.digest
    planned = sequences(study)
    wanted: list[tuple[Kind, Sequence, str]] = [
        ("train", sequence[:-1], sequence[-1]) for sequence in planned[1:]
    ]
    wanted += [("evaluate", sequence, c) for sequence in planned for c in submission.clinics]
    names = {sequence: (parent.id, parent.weights) for sequence, parent in checkpoints.items()}
    offers = []
    for kind, sequence, clinic in wanted:
        if sequence in checkpoints:
            parent, weights = names[sequence]
            seed = job_seed(study.seed, weights, clinic)
            job = Job(
                study=study_id,
                kind=kind,
                clinic=clinic,
                parent=parent,
                settings=study.model,
                seed=seed,
            )
            if job.id not in finished:
                offers.append(Offer(job=job, parent=checkpoints[sequence]))
    return offers
