"""Where a study stands, and what it is waiting for."""

from collections.abc import Iterable
from datetime import UTC, datetime

from coordinator.planning.history import History
from coordinator.server.leases import Leases
from protocol.jobs.assignments import STUCK_REASONS, JobProgress
from protocol.jobs.offer import JobOffer
from protocol.jobs.status import JobStatus, State, StudyStatus
from protocol.study.sequences import ClinicSequence, sequence_name

MOST_JOBS_LISTED = 500


def state_of(history: History) -> State:
    if history.complete:
        skipped = any(change.action == "skip" for change in history.changes)
        return "finished with skips" if skipped else "finished"
    return "paused" if history.paused else "running"


def status_of(history: History, leases: Leases) -> StudyStatus:
    jobs = [
        _job_status(history, job, offer, leases)
        for clinic in history.plan.clinics
        for job, offer in history.ready_by_id(clinic).items()
    ]
    jobs.sort(key=lambda job: (job.phase == "not taken", job.kind != "train"))
    return StudyStatus(
        id=history.id,
        name=history.name,
        state=state_of(history),
        jobs_done=len(history.jobs),
        jobs_planned=history.job_count,
        latest=history.latest.name,
        weights=history.latest.weights,
        jobs=tuple(jobs[:MOST_JOBS_LISTED]),
        changes=history.changes,
        held=_names(history.plan.held & history.checkpoints.keys()),
        unjudged=_names(history.unjudged),
        withdrawn=_names(history.made.keys() - history.checkpoints.keys()),
    )


def _names(sequences: Iterable[ClinicSequence]) -> tuple[str, ...]:
    return tuple(sorted(map(sequence_name, sequences)))


def _job_status(history: History, job: str, offer: JobOffer, leases: Leases) -> JobStatus:
    clinic = offer.job.clinic
    node, last = leases.live(clinic), leases.last_heard(clinic)
    lease = node.leases.get(job) if node else None
    if lease:
        awaited = _awaited(lease.holding)
    elif history.paused:
        awaited = "the operator to resume the study"
    elif node is None:
        heard = f"since {_time(last.seen):%Y-%m-%d %H:%M:%S} UTC" if last else "so far"
        awaited = f"the node, which has been silent {heard}"
    elif not node.accepts(history.family):
        awaited = "the hospital to list this study in its node's settings"
    else:
        awaited = "the node to finish another job" if node.at_work else "the node to take it"
    return JobStatus(
        job=job,
        kind=offer.job.kind,
        clinic=clinic,
        checkpoint=offer.parent.name,
        phase=lease.holding.phase if lease else "not taken",
        since=_time(lease.since) if lease else history.times[offer.job.parent],
        percent=lease.holding.percent if lease else 0,
        waiting_for=awaited,
    )


def _awaited(holding: JobProgress) -> str:
    if holding.obstacle:
        return f"the hospital, or a skip: {STUCK_REASONS[holding.obstacle]}"
    if holding.phase == "awaiting approval":
        return "the hospital to release or reject the result"
    return f"the node to finish {holding.step or holding.phase}"


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(seconds), UTC)
