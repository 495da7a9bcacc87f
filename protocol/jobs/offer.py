"""The offer of a job to a node, which is the same whether Flower or gRPC carries it."""

from protocol.checkpoints.manifest import Manifest
from protocol.records import Digest, Record
from protocol.study.job import Job, JobKind

Files = list[bytes]
"""The contents of checkpoint files. They travel without names: each end names them by digest."""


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
