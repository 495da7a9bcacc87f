"""The steps of one job, whichever transport carries them.

The coordinator makes an `Offer`. The node answers with the files that it is `Lacking`. The offer
comes again in a `Handover` with those files, and the node answers with a `Delivery` and new files.
"""

from collections.abc import Callable

from protocol.chain import Step
from protocol.jobs import Job, Kind
from protocol.ledger import Receipt
from protocol.manifest import Manifest
from protocol.records import Digest, Record
from protocol.release import Release
from protocol.results import Result
from protocol.study import ClinicName

Files = list[bytes]
"""They travel without names: each end names them by their digests."""

Progress = Callable[[str, int, int], None]
"""Called with a task's name, the steps done and the steps in all."""

JOBS_TASK = "jobs"
"""The task that counts a study's finished jobs."""


def job_title(clinic: str, kind: Kind, parent: str) -> str:
    return f"{clinic} {'trains on' if kind == 'train' else 'evaluates'} {parent}"


def job_failure(clinic: str, kind: Kind, parent: str, cause: str | None) -> str:
    """Why a simulation ends. With no `cause`, the node did not live to give one."""
    doing = "training on" if kind == "train" else "evaluating"
    died = "Its process died, most often for lack of memory. Run the same command again to resume."
    return f"Clinic '{clinic}' failed while {doing} {parent}. {cause or died}"


class Hello(Record):
    clinic: ClinicName


class Offer(Record):
    job: Job
    parent: Manifest

    @property
    def title(self) -> str:
        return job_title(self.job.clinic, self.job.kind, self.parent.name)


class Lacking(Record):
    files: tuple[Digest, ...]


class Handover(Record):
    offer: Offer
    chain: tuple[Step, ...]
    """The parent's signed ancestry, for a job to train."""
    receipt: Receipt | None


class Delivery(Record):
    result: Result
    release: Release
