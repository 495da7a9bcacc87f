"""Leases ready jobs to nodes, and accepts their results. The planner decides what is ready."""

import logging
import threading
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from coordinator.planning.history import History
from coordinator.planning.lookup import all_arms_of
from coordinator.registry.registry import Registry
from coordinator.server.faults import FaultFinder
from coordinator.server.leases import Leases, NodeCondition
from coordinator.server.marks import RUNS_TWICE, CopyDetector, SealStore, mark_clinic
from coordinator.server.uploads import UploadArea
from coordinator.settings import CoordinatorSettings
from protocol.checkpoints.manifest import FileRef
from protocol.errors import ForbiddenError, RefusedError
from protocol.jobs.offer import Assignment, JobOffer, JobProgress
from protocol.jobs.results import Result, trained_checkpoint
from protocol.logs import log_event
from protocol.signing.certificates import Identity
from protocol.signing.signatures import Release


class NodeReport(NamedTuple):
    """What a node says with each heartbeat, and each time that it asks for a job."""

    process: str
    """A random id of the node's running process. A node of revision 1 has none."""
    studies: Collection[str]
    """The names of the studies that the node accepts."""
    jobs: Sequence[JobProgress]
    condition: NodeCondition


class JobQueue:
    """Serves nodes' requests for work: heartbeats, taking a job, and finishing it."""

    def __init__(self, registry: Registry, settings: CoordinatorSettings, seals: Path) -> None:
        self.registry = registry
        self.settings = settings
        self.leases = Leases(settings.lease)
        self.uploads = UploadArea(registry.inbox)
        self._seals = SealStore(seals)
        memory = max(settings.lease, settings.seconds_to_return)
        self.finder = FaultFinder(registry, self._seals, memory)
        self._copies = CopyDetector()
        self._finishing = threading.Lock()

    def studies_of(self, clinic: str) -> list[History]:
        """Return the studies that `clinic` takes part in, oldest first."""
        histories = self.registry.histories().values()
        return [history for history in histories if clinic in history.submission.study.clinics]

    def renew_leases(
        self, node: Identity, histories: Sequence[History], report: NodeReport
    ) -> tuple[list[str], list[str]]:
        """Renew a node's leases. Return the ids of its finished jobs, and of its cancelled jobs."""
        clinic, wanted, finished, cancelled = node.name, [], [], []
        for progress in report.jobs:
            offers = (history.ready_by_id(clinic).get(progress.job) for history in histories)
            offer = next(filter(None, offers), None)
            # A node that cannot get a job's files is set free for other jobs meanwhile.
            if offer and not (progress.phase == "pulling" and self.finder.blocks(clinic, offer)):
                wanted.append(progress)
                if self.leases.has_just_failed(clinic, progress):
                    # The cause may be a file that was served with the wrong content.
                    self.finder.files.check_again(file.sha256 for file in offer.parent.files)
            elif any(progress.job in history.results for history in histories):
                finished.append(progress.job)
            else:
                cancelled.append(progress.job)
        if self.leases.connected_node(clinic) is None:
            log_event("node_connected", clinic=clinic)
        self.leases.renew(clinic, report.studies, wanted, report.condition)
        if self._copies.runs_twice(node.enrolment, report.process):
            log_event("node_runs_twice", logging.WARNING, clinic=clinic)
            mark_clinic(self.registry, _unfinished_studies(clinic, histories), clinic, RUNS_TWICE)
        return finished, cancelled

    def take(self, caller: Identity, report: NodeReport) -> Assignment | None:
        """Lease the next job to a node, or else tell it of a study that needs it to upgrade.

        Training comes first, since other clinics wait for it, and then the oldest study. No job is
        leased while `most_at_work` other nodes are computing.
        """
        clinic, histories = caller.name, self.studies_of(caller.name)
        self.renew_leases(caller, histories, report)
        node, taken = self.leases.nodes[clinic], {progress.job for progress in report.jobs}
        candidates = [
            (job, offer, history)
            for history in histories
            if node.accepts(history.study_file_name) and not history.paused
            if report.condition.can_read(history)
            for job, offer in history.ready_by_id(clinic).items()
            if job not in taken and not self.finder.blocks(clinic, offer)
        ]
        if not candidates:
            self.require_readable(clinic, histories, report.condition)
            return None
        trainings = (candidate for candidate in candidates if candidate[1].job.kind == "train")
        job, offer, history = next(trainings, candidates[0])
        if not self.leases.grant(clinic, job, self.settings.most_at_work):
            return None
        log_event("job_taken", study=history.name, job=job, what=offer.title)
        threads = history.submission.threads
        return Assignment(offer=offer, study_name=history.study_file_name, threads=threads)

    def require_readable(
        self, clinic: str, histories: Sequence[History], condition: NodeCondition
    ) -> None:
        """Refuse a node that is too old for a study, unless it is known not to accept that study.

        A node of revision 1 logs a `RefusedError` and goes on. A `VersionError` would stop it.
        """
        node = self.leases.nodes.get(clinic)
        for history in _unfinished_studies(clinic, histories):
            name = history.study_file_name
            if not condition.can_read(history) and (node is None or node.accepts(name)):
                raise RefusedError(
                    f"The study '{name}' needs a newer version of Sponge than this node has. "
                    "Upgrade Sponge on this machine, and start the node again. Until then it "
                    "works only on older studies."
                )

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

    def finish(self, clinic: str, result: Result, release: Release, pulled: int, seal: str) -> None:
        """Pass a result and its uploads to the registry, even if the job's lease has expired.

        `seal` is the salted hash of the notes behind the result, or empty if the node sent none.
        """
        with self._finishing:
            histories = self.studies_of(clinic)
            for history in histories:
                if (earlier := history.results.get(result.job)) and earlier.job.clinic == clinic:
                    if earlier.result.outcome != result.outcome:
                        raise RefusedError("This job has another result already, which stands.")
                    return
            offer, manifest = self._open_offer(clinic, result.job), trained_checkpoint(result)
            new_files = set(manifest.files) - set(offer.parent.files) if manifest else set()
            uploaded = self.uploads.complete_files(result.job, new_files)
            # The clinic is marked first, so that a crash cannot leave such a result unmarked.
            arms = all_arms_of(histories, self.registry.histories()[offer.job.study])
            if cause := self._seals.reason_to_mark(arms, clinic, seal, release.signer):
                mark_clinic(self.registry, arms, clinic, cause)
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


def _unfinished_studies(clinic: str, histories: Sequence[History]) -> list[History]:
    """Return the unfinished studies from which `clinic` has not been skipped or withdrawn."""
    return [h for h in histories if not h.complete and clinic in h.plan.clinics]
