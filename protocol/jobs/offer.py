"""Handing a job to a node: its offer and, in a pilot, the node's reports on its progress."""

from typing import Literal

from pydantic import Field

from protocol.checkpoints.manifest import BackbonePin, LabelSpacePin, Manifest
from protocol.records import Digest, Record
from protocol.study.job import Job, JobKind

Files = list[bytes]
"""The contents of checkpoint files. They travel without names: each end names them by digest."""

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


class JobOffer(Record):
    """A job, with the manifest of the checkpoint to train from or to evaluate."""

    job: Job
    parent: Manifest

    @property
    def title(self) -> str:
        """The job in words, such as `es trains on genesis`."""
        return job_title(self.job.clinic, self.job.kind, self.parent.name)


class MissingFiles(Record):
    """The files of an offer's parent checkpoint that the node does not have yet."""

    files: tuple[Digest, ...]


def job_title(clinic: str, kind: JobKind, parent: str) -> str:
    """Describe a job in a few words, for progress bars and logs."""
    return f"{clinic} {'trains on' if kind == 'train' else 'evaluates'} {parent}"


def job_failure(clinic: str, kind: JobKind, parent: str, cause: str | None) -> str:
    """Describe the failed job that ends a simulation. No `cause` means that its process died."""
    doing = "training on" if kind == "train" else "evaluating"
    died = "Its process died, most often for lack of memory. Run the same command again to resume."
    return f"Clinic '{clinic}' failed while {doing} {parent}. {cause or died}"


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
