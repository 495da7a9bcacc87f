"""Leases ready jobs to nodes, and accepts their results. The planner decides what is ready."""

import threading
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from coordinator.planning.history import History
from coordinator.registry.registry import Registry
from coordinator.server.uploads import UploadArea
from coordinator.settings import CoordinatorSettings
from protocol.checkpoints.manifest import FileRef
from protocol.errors import ForbiddenError, RefusedError
from protocol.jobs.offer import ANY_STUDY, Assignment, JobOffer, JobProgress
from protocol.jobs.results import Result, trained_checkpoint
from protocol.logs import log_event
from protocol.signing.signatures import Release

# A heartbeat that left the node just before it was given a job does not name that job yet.
_GRACE_SECONDS = 2


class JobQueue:
    """Serves nodes' requests for work: heartbeats, taking a job, and finishing it."""

    def __init__(self, registry: Registry, settings: CoordinatorSettings) -> None:
        self.registry = registry
        self.settings = settings
        self.leases = Leases(settings.lease)
        self.uploads = UploadArea(registry.inbox)
        self._finishing = threading.Lock()

    def studies_of(self, clinic: str) -> list[History]:
        """Return the studies that `clinic` takes part in, oldest first."""
        histories = self.registry.histories().values()
        return [history for history in histories if clinic in history.submission.study.clinics]

    def renew_leases(
        self,
        clinic: str,
        histories: Sequence[History],
        accepted_studies: Collection[str],
        jobs: Sequence[JobProgress],
    ) -> tuple[list[str], list[str]]:
        """Renew a node's leases. Return the ids of its finished jobs, and of its cancelled jobs."""
        wanted, finished, cancelled = [], [], []
        for progress in jobs:
            if any(progress.job in history.ready_by_id(clinic) for history in histories):
                wanted.append(progress)
            elif any(progress.job in history.results for history in histories):
                finished.append(progress.job)
            else:
                cancelled.append(progress.job)
        if self.leases.connected_node(clinic) is None:
            log_event("node_connected", clinic=clinic)
        self.leases.renew(clinic, accepted_studies, wanted)
        return finished, cancelled

    def take(
        self, clinic: str, studies: Collection[str], jobs: Sequence[JobProgress]
    ) -> Assignment | None:
        """Lease the next job to a node that accepts `studies` and already has `jobs`.

        Training comes first, since other clinics wait for it, and then the oldest study. No job is
        leased while `most_at_work` other nodes are computing.
        """
        histories = self.studies_of(clinic)
        self.renew_leases(clinic, histories, studies, jobs)
        node, taken = self.leases.nodes[clinic], {progress.job for progress in jobs}
        candidates = [
            (job, offer, history)
            for history in histories
            if node.accepts(history.study_file_name) and not history.paused
            for job, offer in history.ready_by_id(clinic).items()
            if job not in taken
        ]
        if not candidates:
            return None
        trainings = (candidate for candidate in candidates if candidate[1].job.kind == "train")
        job, offer, history = next(trainings, candidates[0])
        if not self.leases.grant(clinic, job, self.settings.most_at_work):
            return None
        log_event("job_taken", study=history.name, job=job, what=offer.title)
        threads = history.submission.threads
        return Assignment(offer=offer, study_name=history.study_file_name, threads=threads)

    def check_upload(self, clinic: str, job: str, file: FileRef) -> None:
        """Refuse an upload unless it has the size of the parent's inputs or newest head."""
        offer = self._open_offer(clinic, job)
        sizes = (offer.parent.inputs.size, offer.parent.heads[-1].file.size)
        if offer.job.kind != "train":
            raise RefusedError("The upload was refused: an evaluation has no files.")
        if file.size not in sizes:
            fault = "is oversized" if file.size > max(sizes) else "has the wrong shapes"
            raise RefusedError(
                f"The upload {fault}: it has {file.size} bytes, and this job's files have "
                f"{sizes[0]} and {sizes[1]}."
            )

    def finish(self, clinic: str, result: Result, release: Release, pulled: int) -> None:
        """Pass a result and its uploads to the registry, even if the job's lease has expired."""
        with self._finishing:
            for history in self.studies_of(clinic):
                if (earlier := history.results.get(result.job)) and earlier.job.clinic == clinic:
                    if earlier.result.outcome != result.outcome:
                        raise RefusedError("This job has another result already, which stands.")
                    return
            offer, manifest = self._open_offer(clinic, result.job), trained_checkpoint(result)
            new_files = set(manifest.files) - set(offer.parent.files) if manifest else set()
            uploaded = self.uploads.complete_files(result.job, new_files)
            self.registry.accept(offer, result, uploaded, release, pulled)
            self.uploads.clear(result.job)
        self.leases.end(clinic, result.job)
        log_event("job_finished", job=result.job, what=offer.title)

    def _open_offer(self, clinic: str, job: str) -> JobOffer:
        for history in self.studies_of(clinic):
            if offer := history.ready_by_id(clinic).get(job):
                return offer
        raise ForbiddenError(
            f"Clinic '{clinic}' has no such open job: it is another's, or it was finished, "
            "skipped, moved or withdrawn, and the study has gone on."
        )


class Lease(NamedTuple):
    """A job that a node has taken: its last reported progress, and when it was taken."""

    progress: JobProgress
    since: float


@dataclass(frozen=True)
class NodeState:
    """What a node's last heartbeat said, and when the heartbeat came."""

    seen: float
    studies: frozenset[str]
    leases: dict[str, Lease]

    def accepts(self, study: str) -> bool:
        """Return whether the node's settings accept the study with this name."""
        return not self.studies.isdisjoint((study, ANY_STUDY))

    @property
    def is_working(self) -> bool:
        """Whether the node is pulling files or computing for any job."""
        return any(lease.progress.phase in ("pulling", "working") for lease in self.leases.values())


class Leases:
    """Tracks which node has which job. A node that is silent for `seconds` loses its leases.

    Leases are kept in memory only. After a restart the next heartbeats restore them, and the time
    that the coordinator was down counts against no node.
    """

    def __init__(self, seconds: float, clock: Callable[[], float] = time.time) -> None:
        self.seconds = seconds
        self.clock = clock
        self.nodes: dict[str, NodeState] = {}
        """The last state of each node that has called, however long ago."""
        self._lock = threading.Lock()

    def renew(self, clinic: str, studies: Collection[str], jobs: Sequence[JobProgress]) -> None:
        """Record that a node has these jobs and no others. However slow it is, it keeps them."""
        with self._lock:
            now, node = self.clock(), self.connected_node(clinic)
            old = node.leases if node else {}
            new = {job: lease for job, lease in old.items() if now - lease.since < _GRACE_SECONDS}
            for progress in jobs:
                known = old.get(progress.job)
                since = known.since if known else now - progress.held_seconds
                new[progress.job] = Lease(progress, since)
            self.nodes[clinic] = NodeState(now, frozenset(studies), new)

    def grant(self, clinic: str, job: str, most_at_work: int | None) -> bool:
        """Lease a job to a node that has just renewed, unless too many other nodes are working."""
        with self._lock:
            if most_at_work is not None:
                others = (self.connected_node(name) for name in self.nodes if name != clinic)
                if sum(other.is_working for other in others if other) >= most_at_work:
                    return False
            node = self.nodes[clinic]
            lease = Lease(JobProgress(job=job, phase="pulling"), self.clock())
            self.nodes[clinic] = replace(node, leases=node.leases | {job: lease})
            return True

    def end(self, clinic: str, job: str) -> None:
        """End the lease of a finished job."""
        with self._lock:
            if node := self.nodes.get(clinic):
                leases = {other: lease for other, lease in node.leases.items() if other != job}
                self.nodes[clinic] = replace(node, leases=leases)

    def connected_node(self, clinic: str) -> NodeState | None:
        """Return a node's state, or None if it has been silent for longer than a lease lasts."""
        node = self.nodes.get(clinic)
        return node if node and self.clock() - node.seen <= self.seconds else None
