"""The steps of one job, whichever transport carries them.

The coordinator makes a `JobOffer`, and the node answers with its `MissingFiles`. The offer comes
again in a `JobRequest` with those files, and the node answers with a `JobReply` and new files.
"""

from collections.abc import Callable

from protocol.checkpoints.manifest import Manifest
from protocol.records import Digest, Record
from protocol.study.job import Job, JobKind

Files = list[bytes]
"""They travel without names: each end names them by their digests."""

Progress = Callable[[str, int, int], None]
"""Called with a task's name, the steps done and the steps in all."""

JOBS_TASK = "jobs"
"""The task that counts a study's finished jobs."""


def job_title(clinic: str, kind: JobKind, parent: str) -> str:
    return f"{clinic} {'trains on' if kind == 'train' else 'evaluates'} {parent}"


def job_failure(clinic: str, kind: JobKind, parent: str, cause: str | None) -> str:
    """Why a simulation ends. With no `cause`, the node did not live to give one."""
    doing = "training on" if kind == "train" else "evaluating"
    died = "Its process died, most often for lack of memory. Run the same command again to resume."
    return f"Clinic '{clinic}' failed while {doing} {parent}. {cause or died}"


class JobOffer(Record):
    job: Job
    parent: Manifest

    @property
    def title(self) -> str:
        return job_title(self.job.clinic, self.job.kind, self.parent.name)


class MissingFiles(Record):
    files: tuple[Digest, ...]
