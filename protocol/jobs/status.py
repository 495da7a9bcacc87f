"""The status of a study and its ready jobs, as `sponge study status` shows it."""

from collections.abc import Callable
from typing import Literal

from pydantic import AwareDatetime, Field

from protocol.config.validation import is_empty
from protocol.jobs.offer import Phase
from protocol.records import Digest, Record
from protocol.study.job import JobKind
from protocol.study.study import Amendment

Progress = Callable[[str, int, int], None]
"""A callback that takes a task's name, the steps done and the total number of steps."""

JOBS_TASK = "jobs"
"""The name of the task that counts a study's finished jobs."""

State = Literal["running", "paused", "finished", "finished with skips", "stopped"]


class JobStatus(Record):
    """A job that is ready, whether or not its clinic has taken it."""

    job: Digest
    kind: JobKind
    clinic: str
    checkpoint: str
    """The name of the checkpoint that the job trains on or evaluates."""
    phase: Phase | Literal["not taken"]
    since: AwareDatetime
    """When the job was taken, or else when it became ready."""
    percent: int
    waiting_for: str


class StudyStatus(Record):
    """How far a study has come, and what it is waiting for."""

    id: Digest
    name: str
    state: State
    jobs_done: int
    jobs_planned: int
    latest: str
    """The name of the furthest checkpoint of the study's own schedule."""
    weights: Digest
    """The digest of the latest checkpoint's tensors."""
    jobs: tuple[JobStatus, ...]
    changes: tuple[Amendment, ...]
    """Skips, moves, withdrawals, holds, absent judges and marks."""
    held: tuple[str, ...] = ()
    """The names of the checkpoints that wait for an operator."""
    unjudged: tuple[str, ...] = ()
    """The names of the checkpoints that wait for judges."""
    withdrawn: tuple[str, ...] = ()
    """The names of the checkpoints that are no longer served."""
    faults: tuple[str, ...] = Field((), exclude_if=is_empty)
    """The coordinator's own faults that can hold up the study, each with its fix."""
