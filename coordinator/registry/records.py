"""What the coordinator itself puts on record, for the ledger to vouch for."""

from typing import Literal

from protocol.jobs import Job
from protocol.records import Digest, Record
from protocol.results import Result


class FinishedJob(Record):
    format_version: Literal[1] = 1
    job: Job
    result: Result
    pulled: int
    """Bytes of manifest and files that went to the clinic."""
    pushed: int
    """Bytes of result and files that came back."""


class Founding(Record):
    """The authority that signs this entry and all after it."""

    format_version: Literal[1] = 1
    certificate: str
    """As PEM."""


class Membership(Record):
    """Of an enrolment or a revocation."""

    format_version: Literal[1] = 1
    name: str
    role: str


class Adoption(Record):
    """A checkpoint from before Sponge signed, for which the coordinator alone vouches."""

    format_version: Literal[1] = 1
    checkpoint: Digest
