"""A change to a running study. The ledger records each."""

from typing import Literal

from pydantic import Field

from protocol.records import Record
from protocol.study.job import Job
from protocol.study.sequences import sequence_name

Action = Literal["pause", "resume", "skip", "later", "withdraw", "pass", "hold", "admit"]


class Amendment(Record):
    format_version: Literal[1] = 1
    action: Action
    clinic: str | None = None
    job: Job | None = None
    """The one job that is skipped or put off. A skip with none is of all the clinic's work."""
    cause: str
    sequence: tuple[str, ...] = Field((), exclude_if=lambda sequence: not sequence)
    """Of the checkpoint that is passed or held by its judges, or admitted by an operator."""
    absent: tuple[str, ...] = Field((), exclude_if=lambda absent: not absent)
    """The judges that were not waited for."""

    def __str__(self) -> str:
        if self.sequence:
            fate = {"pass": "passed", "hold": "held"}.get(self.action, "admitted")
            without = f" Judges not waited for: {', '.join(self.absent)}." * bool(self.absent)
            return f"Checkpoint {sequence_name(self.sequence)} was {fate}: {self.cause}.{without}"
        if self.clinic is None:
            return f"The study was {self.action}d: {self.cause}."
        if self.action == "withdraw":
            return f"Clinic '{self.clinic}' was withdrawn, with all that it shaped: {self.cause}."
        if self.job is None:
            return f"Clinic '{self.clinic}' was skipped for the rest of the study: {self.cause}."
        what = "A turn to train" if self.job.kind == "train" else "An evaluation"
        fate = "skipped" if self.action == "skip" else "moved later"
        return f"{what} of clinic '{self.clinic}' was {fate}: {self.cause}."
