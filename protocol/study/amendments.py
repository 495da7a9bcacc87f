"""Changes to a running study: pauses, skips, withdrawals and the judges' decisions."""

from typing import Literal

from pydantic import Field

from protocol.config.fields import is_empty
from protocol.records import Record
from protocol.study.job import Job
from protocol.study.sequences import ClinicSequence, sequence_name

Action = Literal["pause", "resume", "skip", "later", "withdraw", "pass", "hold", "admit"]


class Amendment(Record):
    """One change to a running study, which the ledger records and the planner obeys."""

    format_version: Literal[1] = 1
    action: Action
    clinic: str | None = None
    job: Job | None = None
    """The job that is skipped or moved later. A skip without a job covers all the clinic's work."""
    cause: str
    sequence: ClinicSequence = Field((), exclude_if=is_empty)
    """The checkpoint that its judges passed or held, or that an operator admitted."""
    absent: tuple[str, ...] = Field((), exclude_if=is_empty)
    """The judges that were not waited for."""

    def __str__(self) -> str:
        if self.sequence:
            outcome = {"pass": "passed", "hold": "held"}.get(self.action, "admitted")
            text = f"Checkpoint {sequence_name(self.sequence)} was {outcome}: {self.cause}."
            absent = ", ".join(self.absent)
            return f"{text} Judges not waited for: {absent}." if self.absent else text
        if self.clinic is None:
            return f"The study was {self.action}d: {self.cause}."
        if self.action == "withdraw":
            return f"Clinic '{self.clinic}' was withdrawn, with all that it shaped: {self.cause}."
        if self.job is None:
            return f"Clinic '{self.clinic}' was skipped for the rest of the study: {self.cause}."
        work = "A turn to train" if self.job.kind == "train" else "An evaluation"
        outcome = "skipped" if self.action == "skip" else "moved later"
        return f"{work} of clinic '{self.clinic}' was {outcome}: {self.cause}."
