"""Builds a study's status: how far it has come, and what each ready job is waiting for."""

from collections.abc import Iterable
from datetime import UTC, datetime

from coordinator.planning.history import History
from coordinator.server.job_queue import Leases
from protocol.jobs.offer import STUCK_REASONS, JobOffer, JobProgress
from protocol.jobs.status import JobStatus, State, StudyStatus
from protocol.study.sequences import ClinicSequence, sequence_name

MOST_JOBS_LISTED = 500


def status_of(history: History, leases: Leases) -> StudyStatus:
    """Return a study's status, listing jobs that are taken first, and then training jobs."""
    jobs = [
        _job_status(history, job, offer, leases)
        for clinic in history.plan.clinics
        for job, offer in history.ready_by_id(clinic).items()
    ]
    jobs.sort(key=lambda job: (job.phase == "not taken", job.kind != "train"))
    return StudyStatus(
        id=history.id,
        name=history.name,
        state=_state_of(history),
        jobs_done=len(history.jobs),
        jobs_planned=history.job_count,
        latest=history.latest.name,
        weights=history.latest.weights,
        jobs=tuple(jobs[:MOST_JOBS_LISTED]),
        changes=history.changes,
        held=_names(history.plan.held & history.checkpoints.keys()),
        unjudged=_names(history.unjudged),
        withdrawn=_names(history.stored.keys() - history.checkpoints.keys()),
    )


def _state_of(history: History) -> State:
    if history.complete:
        skipped = any(change.action == "skip" for change in history.changes)
        return "finished with skips" if skipped else "finished"
    return "paused" if history.paused else "running"


def _names(sequences: Iterable[ClinicSequence]) -> tuple[str, ...]:
    return tuple(sorted(map(sequence_name, sequences)))


def _job_status(history: History, job: str, offer: JobOffer, leases: Leases) -> JobStatus:
    clinic = offer.job.clinic
    node, last = leases.connected_node(clinic), leases.nodes.get(clinic)
    lease = node.leases.get(job) if node else None
    if lease:
        awaited = _awaited(lease.progress)
    elif history.paused:
        awaited = "the operator to resume the study"
    elif node is None:
        heard = f"since {_utc(last.seen):%Y-%m-%d %H:%M:%S} UTC" if last else "so far"
        awaited = f"the node, which has been silent {heard}"
    elif not node.accepts(history.study_file_name):
        awaited = "the hospital to list this study in its node's settings"
    else:
        awaited = "the node to finish another job" if node.is_working else "the node to take it"
    return JobStatus(
        job=job,
        kind=offer.job.kind,
        clinic=clinic,
        checkpoint=offer.parent.name,
        phase=lease.progress.phase if lease else "not taken",
        since=_utc(lease.since) if lease else history.times[offer.job.parent],
        percent=lease.progress.percent if lease else 0,
        waiting_for=awaited,
    )


def _awaited(progress: JobProgress) -> str:
    if progress.obstacle:
        return f"the hospital, or a skip: {STUCK_REASONS[progress.obstacle]}"
    if progress.phase == "awaiting approval":
        return "the hospital to release or reject the result"
    return f"the node to finish {progress.step or progress.phase}"


def _utc(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(seconds), UTC)
