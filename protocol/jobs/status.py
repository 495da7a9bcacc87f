"""Where a study stands."""

from typing import Literal

from pydantic import AwareDatetime

from protocol.jobs.assignments import Phase
from protocol.records import Digest, Record
from protocol.study.amendments import Amendment
from protocol.study.job import JobKind

State = Literal["running", "paused", "finished", "finished with skips"]


class JobStatus(Record):
    """A job that is ready, whether or not its clinic has taken it."""

    job: Digest
    kind: JobKind
    clinic: str
    checkpoint: str
    """The name of the one that it trains on or evaluates."""
    phase: Phase | Literal["not taken"]
    since: AwareDatetime
    """When it was taken, or else when it became ready."""
    percent: int
    waiting_for: str


class StudyStatus(Record):
    id: Digest
    name: str
    state: State
    jobs_done: int
    jobs_planned: int
    latest: str
    """The name of the furthest checkpoint of the study's own schedule."""
    weights: Digest
    """Of that checkpoint."""
    jobs: tuple[JobStatus, ...]
    changes: tuple[Amendment, ...]
    """Skips, moves, withdrawals, holds and absent judges."""
    held: tuple[str, ...] = ()
    """The names of the checkpoints that wait for an operator."""
    unjudged: tuple[str, ...] = ()
    """Of those that wait for judges."""
    withdrawn: tuple[str, ...] = ()
    """Of those that are no longer served."""
