"""Builds a study's status: how far it has come, and what each ready job is waiting for."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Literal

from coordinator.planning.history import History
from coordinator.server.faults import SUMMARIES, Fault, describe_faults
from coordinator.server.leases import Leases, NodeCondition
from protocol.jobs.causes import CAUSES
from protocol.jobs.offer import JobOffer, JobProgress, Phase
from protocol.jobs.status import JobStatus, State, StudyStatus
from protocol.study.sequences import ClinicSequence, sequence_name

MOST_JOBS_LISTED = 500


def status_of(history: History, leases: Leases, faults: Sequence[Fault] = ()) -> StudyStatus:
    """Return a study's status, listing jobs that are taken first, and then training jobs."""
    faults = [fault for fault in faults if fault.concerns(history)]
    jobs = [
        _job_status(history, job, offer, leases, faults)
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
        faults=describe_faults(faults),
    )


def for_revision_1(status: StudyStatus) -> StudyStatus:
    """Return a status without marked clinics and faults, which release ba9e523 cannot parse."""
    changes = tuple(change for change in status.changes if change.action != "mark")
    return status.model_copy(update={"changes": changes, "faults": ()})


def _state_of(history: History) -> State:
    if history.stopped:
        return "paused"  # Revision 1 cannot parse "stopped", so the client reads it from `changes`.
    if history.complete:
        skipped = any(change.action == "skip" for change in history.changes)
        return "finished with skips" if skipped else "finished"
    return "paused" if history.paused else "running"


def _names(sequences: Iterable[ClinicSequence]) -> tuple[str, ...]:
    return tuple(sorted(map(sequence_name, sequences)))


def _job_status(
    history: History, job: str, offer: JobOffer, leases: Leases, faults: Sequence[Fault]
) -> JobStatus:
    clinic = offer.job.clinic
    node = leases.connected_node(clinic)
    lease = node.leases.get(job) if node else None
    phase: Phase | Literal["not taken"] = lease.progress.phase if lease else "not taken"
    needs_a_call = phase in ("not taken", "pulling", "pushing") and (lease or not history.paused)
    if needs_a_call and (fault := next((f for f in faults if f.hinders(offer)), None)):
        awaited = f"the operator to repair the coordinator: {SUMMARIES[fault.kind]}"
    elif needs_a_call and node and node.condition.fault:
        awaited = f"the hospital, or a skip: {CAUSES[node.condition.fault]}"
    elif node and lease:
        awaited = _awaited_for_taken_job(lease.progress, node.condition)
    else:
        awaited = _awaited_for_open_job(history, job, clinic, leases)
    return JobStatus(
        job=job,
        kind=offer.job.kind,
        clinic=clinic,
        checkpoint=offer.parent.name,
        phase=phase,
        since=_utc(lease.since) if lease else history.times[offer.job.parent],
        percent=lease.progress.percent if lease else 0,
        waiting_for=awaited,
    )


def _awaited_for_open_job(history: History, job: str, clinic: str, leases: Leases) -> str:
    node, last = leases.connected_node(clinic), leases.nodes.get(clinic)
    if history.paused:
        return "the operator to resume the study"
    if node is None:
        heard = f"since {_utc(last.seen):%Y-%m-%d %H:%M:%S} UTC" if last else "so far"
        others = ", like every node: check the coordinator's network" * leases.all_fell_silent
        return f"the node, which has been silent {heard}{others}"
    if not node.accepts(history.study_file_name):
        return "the hospital to list this study in its node's settings"
    if not node.condition.can_read(history):
        return "the hospital to upgrade Sponge: its node's version is too old for this study"
    awaited = "the node to finish another job" if node.is_working else "the node to take it"
    return awaited + _earlier_failure(job, node.condition)


def _awaited_for_taken_job(progress: JobProgress, condition: NodeCondition) -> str:
    if why := condition.why_stuck(progress):
        is_for_operator = condition.causes.get(progress.job) == "chain"
        who = "the operator to run `sponge audit verify`" if is_for_operator else "the hospital"
        return f"{who}, or a skip: {why}"
    if progress.phase == "awaiting approval":
        return "the hospital to release or reject the result"
    awaited = f"the node to finish {progress.step or progress.phase}"
    return awaited + _earlier_failure(progress.job, condition)


def _earlier_failure(job: str, condition: NodeCondition) -> str:
    cause = condition.causes.get(job)
    return f" (its last attempt failed: {CAUSES[cause]})" if cause else ""


def _utc(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(seconds), UTC)
