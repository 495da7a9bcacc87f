"""The parsed ledger entries from which `history.py` builds the state of a study."""

from typing import Literal, NamedTuple

from protocol.jobs.results import Result
from protocol.records import Record
from protocol.signing.ledger import LedgerEntry, Receipt
from protocol.study.job import Job


class FinishedJob(Record):
    """The ledger's record of a job, its result, and the bytes that the clinic pulled and pushed."""

    format_version: Literal[1] = 1
    job: Job
    result: Result
    pulled: int
    pushed: int


class LedgerEvent(NamedTuple):
    """A ledger entry with its parsed record, and its receipt unless the entry is unsigned."""

    entry: LedgerEntry
    receipt: Receipt | None
    record: Record
