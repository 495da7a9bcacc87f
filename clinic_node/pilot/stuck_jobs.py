"""The jobs that a pilot's node cannot finish: why, when to retry, and what to report."""

import errno
import threading
import time
import traceback
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from clinic_node.pilot.running_job import seconds_since
from clinic_node.privacy.approval import EgressLog
from protocol.checkpoints.store import DamagedFileError
from protocol.errors import ChainError, NotesChangedError
from protocol.jobs.causes import Cause
from protocol.jobs.offer import JobProgress, StuckReason
from sponge_core.errors import InputError, TrainingError

SHORTEST_WAIT, LONGEST_WAIT = 10, 300
"""The bounds, in seconds, of the wait before a job that has failed is tried again."""

_CAUSE_OF_TYPE: dict[type[Exception], Cause] = {
    NotesChangedError: "notes changed",
    ChainError: "chain",
    DamagedFileError: "damaged file",
    TrainingError: "diverged",
    MemoryError: "memory",
}
_CAUSE_OF_ERRNO: dict[int | None, Cause] = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), "disk full"),
    **dict.fromkeys((errno.EACCES, errno.EPERM, errno.EROFS), "permissions"),
    errno.ENOMEM: "memory",
}


def cause_of(error: Exception) -> Cause:
    """Return an error's cause from the fixed list, which is all that the coordinator is told."""
    for kind, cause in _CAUSE_OF_TYPE.items():
        if isinstance(error, kind):
            return cause
    if isinstance(error, OSError) and error.errno in _CAUSE_OF_ERRNO:
        return _CAUSE_OF_ERRNO[error.errno]
    # torch raises RuntimeError when the processor's or the GPU's memory runs out.
    if isinstance(error, RuntimeError) and any(
        words in str(error) for words in ("can't allocate memory", "out of memory")
    ):
        return "memory"
    # Unusable notes and an unusable backbone are both an InputError, but from different code.
    modules = [frame.f_globals["__name__"] for frame, _ in traceback.walk_tb(error.__traceback__)]
    if isinstance(error, InputError | OSError) and "clinic_node.notes" in modules:
        return "notes"
    if isinstance(error, InputError) and any(m.startswith("sponge_core.backbone") for m in modules):
        return "backbone"
    return "disk" if isinstance(error, OSError) else "unknown"


class _Stuck(NamedTuple):
    """Why a job is stuck, since when, and when it is tried again."""

    reason: StuckReason
    since: float
    retry_at: float


class _Obstacle(NamedTuple):
    """An entry of the egress log about a stuck job, or about the whole node if `job` is None."""

    job: str | None
    obstacle: str
    cause: Cause | None


class StuckJobs:
    """Keeps the stuck jobs, and the cause of each job's last failure until the job succeeds."""

    def __init__(self, egress_log: EgressLog) -> None:
        self.fault: Cause | None = None
        """Why the node can neither take nor send any job."""
        self._egress_log = egress_log
        self._stuck: dict[str, _Stuck] = {}
        self._failures: dict[str, tuple[Cause, float]] = {}  # The last cause, and the first time.
        self._is_logged: dict[_Obstacle, bool] = {}
        self._logging = threading.Lock()

    def is_stuck(self, job: str) -> bool:
        """Return whether a job is declined, or waits to be tried again."""
        return job in self._stuck

    def decline(self, job: str, reason: StuckReason) -> None:
        """Record a job that the node's settings forbid. It is not tried again."""
        self._stuck[job] = _Stuck(reason, time.time(), float("inf"))

    def fail(self, job: str, cause: Cause) -> None:
        """Record a failure. The longer a job has been failing, the later it is tried again."""
        now = time.time()
        _, first = self._failures.get(job, (cause, now))
        wait = min(max(SHORTEST_WAIT, (now - first) / 2), LONGEST_WAIT)
        self._failures[job] = (cause, first)
        self._stuck[job] = _Stuck("refused" if cause == "refused" else "failed", first, now + wait)

    def clear_failure(self, job: str) -> None:
        """Forget a job's failure now that it has a result, unless the result was once refused."""
        if job in self._failures and self._failures[job][0] != "refused":
            del self._failures[job]

    def forget(self, job: str) -> None:
        """Forget a job that has ended."""
        self._stuck.pop(job, None)
        self._failures.pop(job, None)

    def pop_due_for_retry(self) -> list[str]:
        """Return the jobs whose wait is over, which are then stuck no longer."""
        due = [job for job, stuck in self._stuck.items() if time.time() >= stuck.retry_at]
        for job in due:
            del self._stuck[job]
        return due

    def progress(self) -> dict[str, JobProgress]:
        """Return what a heartbeat says about each stuck job."""
        return {
            job: JobProgress(
                job=job, phase="stuck", held_seconds=seconds_since(since), obstacle=reason
            )
            for job, (reason, since, _) in self._stuck.copy().items()
        }

    def disclose(self, jobs: Iterable[JobProgress]) -> tuple[Cause | None, dict[str, Cause]]:
        """Return the node's fault and the causes by job, and note them in the egress log.

        A full disk must be reported although it cannot be logged. Its entry is then written later.
        """
        fault = self.fault
        causes = {job: cause for job, (cause, _) in self._failures.copy().items()}
        obstacles = [_Obstacle(p.job, p.obstacle, causes.get(p.job)) for p in jobs if p.obstacle]
        if fault:
            obstacles.append(_Obstacle(None, "failed", fault))
        with self._logging, suppress(OSError):
            for obstacle in obstacles:
                self._is_logged.setdefault(obstacle, False)
            for obstacle, is_logged in self._is_logged.items():
                if not is_logged:
                    fields = {name: value for name, value in obstacle._asdict().items() if value}
                    self._egress_log.add("obstacle", **fields)
                    self._is_logged[obstacle] = True
        return fault, causes
