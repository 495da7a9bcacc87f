"""The records with which a pilot's coordinator assigns jobs, and its nodes report progress."""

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
"""The wording of each reason. A node sends only the key, so no detail leaves unapproved."""


class StudyRequirements(Record):
    """What a study requires of a node, which the node's checks compare with what it has."""

    id: Digest
    name: str
    threads: int = Field(ge=1)
    epochs: int
    trains: bool
    """Whether the study asks the caller to train."""
    backbone: BackbonePin
    label_space: LabelSpacePin
    categories: tuple[str, ...] | None
    """The categories that the study predicts, or None for the whole label space."""


class Assignment(Record):
    """A job that the coordinator has leased to a node."""

    offer: JobOffer
    study_name: str
    threads: int = Field(ge=1)


class JobProgress(Record):
    """A node's progress on a job. Each heartbeat reports every job, which renews their leases."""

    job: Digest
    phase: Phase
    percent: int = Field(0, ge=0, le=100)
    """The progress of the current `step`. A count would give away the number of notes."""
    step: JobStage = ""
    held_seconds: float = Field(0, ge=0, le=1e9)
    obstacle: StuckReason | None = None
