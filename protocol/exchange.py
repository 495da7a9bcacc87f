"""The steps of one job, whichever transport carries them.

The coordinator makes an `Offer`. The node answers with the files that it is `Lacking`. The offer
comes again with those files, and the node answers with a `Result` and any new files.
"""

from collections.abc import Callable

from protocol.jobs import Job
from protocol.manifest import Manifest
from protocol.records import Digest, Record
from protocol.study import ClinicName

Files = list[bytes]
"""They travel without names: each end names them by their digests."""

Progress = Callable[[str, int, int], None]
"""Called with a task's name, the steps done and the steps in all."""

JOBS_TASK = "jobs"
"""The task that counts a study's finished jobs."""


class Hello(Record):
    clinic: ClinicName


class Offer(Record):
    job: Job
    parent: Manifest

    @property
    def title(self) -> str:
        """The job in a few words."""
        verb = "trains on" if self.job.kind == "train" else "evaluates"
        return f"{self.job.clinic} {verb} {self.parent.name}"


class Lacking(Record):
    files: tuple[Digest, ...]
