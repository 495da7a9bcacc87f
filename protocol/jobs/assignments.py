"""What a node and a coordinator tell each other of jobs in a pilot."""

from typing import Literal

from pydantic import Field

from protocol.checkpoints.manifest import BackbonePin, LabelSpacePin
from protocol.jobs.offer import JobOffer
from protocol.records import Digest, Record

ANY_STUDY = "*"

Phase = Literal["pulling", "working", "awaiting approval", "pushing", "stuck"]
JobStage = Literal["", "encoding", "training", "scoring"]
StuckReason = Literal["rejected", "study", "epochs", "role", "failed", "refused"]

STUCK_REASONS: dict[StuckReason, str] = {
    "rejected": "the hospital rejected the result",
    "study": "the node does not accept the study",
    "epochs": "the job has more epochs than the node allows",
    "role": "the node only evaluates",
    "failed": "the job failed, and the node's log has the cause",
    "refused": "the result was refused, and the node's log has the cause",
}
"""A node names an obstacle and gives no text of its own, so no detail leaves unapproved."""


class StudyRequirements(Record):
    """What a node must have to take part."""

    id: Digest
    name: str
    threads: int = Field(ge=1)
    epochs: int
    trains: bool
    """Whether the study asks the caller to train."""
    backbone: BackbonePin
    label_space: LabelSpacePin
    categories: tuple[str, ...] | None
    """None for the whole label space."""


class Assignment(Record):
    offer: JobOffer
    study_name: str
    threads: int = Field(ge=1)


class JobProgress(Record):
    """A job that a node has taken. Each heartbeat names them all, which keeps their leases."""

    job: Digest
    phase: Phase
    percent: int = Field(0, ge=0, le=100)
    """Of the step at hand. A count would give away the number of notes."""
    step: JobStage = ""
    held_seconds: float = Field(0, ge=0, le=1e9)
    obstacle: StuckReason | None = None
