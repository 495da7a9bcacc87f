"""A change to a running study. The ledger records each."""

from typing import Literal

from protocol.jobs import Job
from protocol.records import Record


class Amendment(Record):
    format_version: Literal[1] = 1
    action: Literal["pause", "resume", "skip", "later"]
    clinic: str | None = None
    job: Job | None = None
    """The one job that is skipped or put off. A skip with none is of all the clinic's work."""
    cause: str

    def __str__(self) -> str:
        if self.clinic is None:
            return f"The study was {self.action}d: {self.cause}."
        if self.job is None:
            return f"Clinic '{self.clinic}' was skipped for the rest of the study: {self.cause}."
        what = "A turn to train" if self.job.kind == "train" else "An evaluation"
        fate = "skipped" if self.action == "skip" else "moved later"
        return f"{what} of clinic '{self.clinic}' was {fate}: {self.cause}."
