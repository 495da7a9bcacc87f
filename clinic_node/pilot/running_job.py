"""One job at a pilot's node, from pulling its files until its result is in the outbox."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from clinic_node.jobs.node import Node
from clinic_node.privacy.approval import Outbox, PendingRelease
from clinic_node.privacy.disclosure import coarse_progress
from clinic_node.privacy.leakage import audit_leakage, stored_leakage
from protocol.checkpoints.manifest import FileRef
from protocol.errors import RefusedError
from protocol.jobs.offer import Assignment, JobProgress, JobStage
from protocol.jobs.results import trained_checkpoint
from protocol.jobs.seal import seal_of
from protocol.logs import log_event
from protocol.rpc.client import Client, pull, pull_chain
from protocol.rpc.limits import LARGEST_FILE
from protocol.signing.chain import SignedCheckpoint


class _WithdrawnError(Exception):
    """Ends the computation of a job that is no longer wanted."""


class RunningJob:
    """The job being computed. With `audit`, its checkpoint's leakage is measured for review."""

    def __init__(self, assignment: Assignment, node: Node, audit: bool) -> None:
        self.id = assignment.offer.job.id
        self.node = node
        self.started = self.withdrawn = False
        self.ended = threading.Event()
        self.error: Exception | None = None
        self._assignment = assignment
        self._audit = audit
        self._taken = time.time()
        self._chain: Sequence[SignedCheckpoint] = ()
        self._pulled_sizes: dict[str, int] = {}
        self._stage: JobStage = ""
        self._percent = 0

    def progress(self) -> JobProgress:
        """Return what a heartbeat says about this job."""
        return JobProgress(
            job=self.id,
            phase="working" if self.started else "pulling",
            step=self._stage,
            percent=self._percent,
            held_seconds=seconds_since(self._taken),
        )

    def pull_parent(self, client: Client) -> None:
        """Download the parent's missing files, and for training its signed chain."""
        offer = self._assignment.offer
        missing = self.node.missing_files(offer).files
        files = {file.sha256: file for file in offer.parent.files if file.sha256 in missing}
        self._pulled_sizes |= {digest: file.size for digest, file in files.items()}
        if offer.job.kind == "train":
            self._chain = pull_chain(client, offer.job.study, offer.job.parent)
        for index, file in enumerate(files.values()):
            if file.size > LARGEST_FILE:
                raise RefusedError(f"The job has a file of over {LARGEST_FILE} bytes.")
            log_event("pulling", job=self.id, file=file.sha256, size=file.size)
            self._percent = 100 * index // len(files)
            pull(client, offer.job.study, file, self.node.state.files)

    def start(self, outbox: Outbox, on_end: Callable[[], None]) -> None:
        """Compute the job in a thread, so that released results can leave meanwhile."""

        def work() -> None:
            try:
                outbox.put(self._compute())
                log_event("computed", job=self.id)
            except _WithdrawnError:
                log_event("abandoned", logging.WARNING, job=self.id)
            except Exception as error:
                self.error = error
            finally:
                self.ended.set()
                on_end()

        self.started, self._percent = True, 0
        log_event("working", job=self.id, what=self._assignment.offer.title)
        threading.Thread(target=work, name="job", daemon=True).start()

    def _compute(self) -> PendingRelease:
        offer = self._assignment.offer
        result, files = self.node.run_job(offer, [], self._chain, self._advance)
        child = trained_checkpoint(result)
        if child and self._audit and not stored_leakage(self.node.state, child):
            audit_leakage(self.node.settings, offer.job.study, child, offer.parent, self._advance)
        return PendingRelease(
            seal=self._seal(),
            study=self._assignment.study_name,
            title=offer.title,
            taken=datetime.fromtimestamp(self._taken, UTC),
            result=result,
            files=tuple(map(FileRef.of, files)),
            pulled=len(offer.canonical()) + sum(self._pulled_sizes.values()),
        )

    def _seal(self) -> str | None:
        """Return the salted hash of the notes that the job has used."""
        job, study_name = self._assignment.offer.job, self._assignment.study_name
        fingerprint, authority = (
            self.node.state.pinned_notes(job.study),
            self.node.settings.authority,
        )
        return seal_of(fingerprint, authority, study_name, job.clinic) if fingerprint else None

    def _advance(self, task: str, done: int, total: int) -> None:
        if self.withdrawn and done < total:
            raise _WithdrawnError
        self._stage, self._percent = coarse_progress(task, done, total)


def seconds_since(moment: float) -> float:
    """Return the whole seconds since a Unix time, within the range that a heartbeat allows."""
    return min(max(0, round(time.time() - moment)), 1e9)
