"""Hands jobs to nodes, and takes their results. It knows of no transport."""

import threading
from collections.abc import Collection, Sequence

from coordinator.planning.history import History
from coordinator.registry.registry import Registry
from coordinator.server.auth import ForbiddenError
from coordinator.server.leases import Leases
from coordinator.server.uploads import UploadArea
from coordinator.settings import CoordinatorSettings
from protocol.checkpoints.manifest import FileRef
from protocol.errors import RefusedError
from protocol.jobs.assignments import Assignment, JobProgress
from protocol.jobs.offer import JobOffer
from protocol.jobs.results import Result, Training
from protocol.logs import log_event
from protocol.signing.release import Release


class JobQueue:
    def __init__(self, registry: Registry, settings: CoordinatorSettings) -> None:
        self.registry = registry
        self.settings = settings
        self.leases = Leases(settings.lease)
        self.inbox = UploadArea(registry.inbox)
        self._finishing = threading.Lock()

    def studies_of(self, clinic: str) -> list[History]:
        histories = self.registry.histories().values()
        return [history for history in histories if clinic in history.submission.study.clinics]

    def heartbeat(
        self, clinic: str, studies: Collection[str], holdings: Sequence[JobProgress]
    ) -> tuple[list[str], list[str]]:
        """Keep the node's leases. Returns those of its jobs that are finished, and withdrawn."""
        return self._hear(clinic, self.studies_of(clinic), studies, holdings)

    def _hear(
        self,
        clinic: str,
        own: Sequence[History],
        studies: Collection[str],
        holdings: Sequence[JobProgress],
    ) -> tuple[list[str], list[str]]:
        wanted, finished, withdrawn = [], [], []
        for holding in holdings:
            if any(holding.job in history.ready_by_id(clinic) for history in own):
                wanted.append(holding)
            elif any(holding.job in history.results for history in own):
                finished.append(holding.job)
            else:
                withdrawn.append(holding.job)
        if self.leases.live(clinic) is None:
            log_event("node_connected", clinic=clinic)
        self.leases.hear(clinic, studies, wanted)
        return finished, withdrawn

    def take(
        self, clinic: str, studies: Collection[str], holdings: Sequence[JobProgress]
    ) -> Assignment | None:
        """Training comes first, since other clinics wait for it. Then the oldest study."""
        self._hear(clinic, own := self.studies_of(clinic), studies, holdings)
        node, held = self.leases.last_heard(clinic), {holding.job for holding in holdings}
        choices = [
            (job, offer, history)
            for history in own
            if node and node.accepts(history.family) and not history.paused
            for job, offer in history.ready_by_id(clinic).items()
            if job not in held
        ]
        if not choices:
            return None
        job, offer, history = min(choices, key=lambda choice: choice[1].job.kind != "train")
        if not self.leases.grant(clinic, job, self.settings.most_at_work):
            return None
        log_event("job_taken", study=history.name, job=job, what=offer.title)
        return Assignment(
            offer=offer, study_name=history.family, threads=history.submission.threads
        )

    def require_expected(self, clinic: str, job: str, file: FileRef) -> None:
        """Before a byte is taken: a new file has just the size of the one that it follows."""
        offer = self._offer(clinic, job)
        sizes = (offer.parent.inputs.size, offer.parent.heads[-1].file.size)
        if offer.job.kind != "train":
            raise RefusedError("The upload was refused: an evaluation has no files.")
        if file.size not in sizes:
            what = "is oversized" if file.size > max(sizes) else "has the wrong shapes"
            raise RefusedError(
                f"The upload {what}: it has {file.size} bytes, and this job's files have "
                f"{sizes[0]} and {sizes[1]}."
            )

    def finish(self, clinic: str, result: Result, release: Release, pulled: int) -> None:
        """A lease need not be live: work is taken for as long as the plan still wants it."""
        with self._finishing:
            for history in self.studies_of(clinic):
                if (earlier := history.results.get(result.job)) and earlier.job.clinic == clinic:
                    if earlier.result.outcome != result.outcome:
                        raise RefusedError("This job has another result already, which stands.")
                    return
            offer, outcome = self._offer(clinic, result.job), result.outcome
            files = set(outcome.manifest.files) if isinstance(outcome, Training) else set()
            staged = self.inbox.staged(result.job, files - set(offer.parent.files))
            self.registry.accept(offer, result, staged, release, pulled)
            self.inbox.clear(result.job)
        self.leases.end(clinic, result.job)
        log_event("job_finished", job=result.job, what=offer.title)

    def _offer(self, clinic: str, job: str) -> JobOffer:
        for history in self.studies_of(clinic):
            if offer := history.ready_by_id(clinic).get(job):
                return offer
        raise ForbiddenError(
            f"Clinic '{clinic}' has no such open job: it is another's, or it was finished, "
            "skipped, moved or withdrawn, and the study has gone on."
        )
