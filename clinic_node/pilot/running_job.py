"""The job that a node is computing."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from clinic_node.jobs.node import Node
from clinic_node.privacy.approval import Outbox, PendingRelease
from clinic_node.privacy.leakage import audit_leakage, stored_leakage
from protocol.checkpoints.manifest import FileRef
from protocol.jobs.assignments import Assignment, JobProgress, JobStage
from protocol.logs import log_event
from protocol.signing.chain import SignedCheckpoint
from protocol.signing.release import trained_checkpoint

_STEPS: tuple[JobStage, ...] = ("encoding", "training", "scoring")
_PERCENT_STEP = 5


class _WithdrawnError(Exception):
    pass


@dataclass
class RunningJob:
    """One job, from when it is taken until its result is in the outbox."""

    assignment: Assignment
    node: Node
    audited: bool
    """Whether someone will review the result, and so is to be told what it gives away."""
    chain: Sequence[SignedCheckpoint] = ()
    taken: float = field(default_factory=time.time)
    pulled: dict[str, int] = field(default_factory=dict)
    """The size of each file that was lacking."""
    step: JobStage = ""
    percent: int = 0
    withdrawn: bool = False
    error: Exception | None = None
    over: threading.Event = field(default_factory=threading.Event)
    started: bool = False

    @property
    def job(self) -> str:
        return self.assignment.offer.job.id

    def holding(self) -> JobProgress:
        return JobProgress(
            job=self.job,
            phase="working" if self.started else "pulling",
            step=self.step,
            percent=self.percent,
            held_seconds=seconds_since(self.taken),
        )

    def start(self, outbox: Outbox, on_end: Callable[[], None]) -> None:
        """In the background, so that released results leave while this job is computed."""

        def work() -> None:
            try:
                outbox.put(self._computed())
                log_event("computed", job=self.job)
            except _WithdrawnError:
                log_event("abandoned", logging.WARNING, job=self.job)
            except Exception as error:
                self.error = error
            finally:
                self.over.set()
                on_end()

        self.started, self.percent = True, 0
        log_event("working", job=self.job, what=self.assignment.offer.title)
        threading.Thread(target=work, name="job", daemon=True).start()

    def _computed(self) -> PendingRelease:
        offer = self.assignment.offer
        result, files = self.node.run_job(offer, [], self.chain, self._progress)
        child = trained_checkpoint(result)
        if child and self.audited and not stored_leakage(self.node.state, child):
            audit_leakage(self.node, offer.job.study, child, offer.parent, self._progress)
        return PendingRelease(
            study=self.assignment.study_name,
            title=offer.title,
            taken=datetime.fromtimestamp(self.taken, UTC),
            result=result,
            files=tuple(map(FileRef.of, files)),
            pulled=len(offer.canonical()) + sum(self.pulled.values()),
        )

    def _progress(self, task: str, done: int, total: int) -> None:
        if self.withdrawn and done < total:
            raise _WithdrawnError
        self.step = next((step for step in _STEPS if task.startswith(step)), "")
        self.percent = 100 * done // max(total, 1) // _PERCENT_STEP * _PERCENT_STEP


def seconds_since(moment: float) -> float:
    return min(max(0, round(time.time() - moment)), 1e9)
