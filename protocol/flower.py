"""The messages of a simulation, and how they are packed into Flower's `RecordDict`.

The coordinator sends a `JobOffer`, and the node answers with its `MissingFiles`. The offer comes
again in a `JobRequest` with those files, and the node answers with a `JobReply` and new files.
"""

from typing import TypeVar

from flwr.app import ConfigRecord, RecordDict

from protocol.jobs.offer import Files, JobOffer
from protocol.jobs.results import Result
from protocol.records import Record
from protocol.signing.chain import SignedCheckpoint
from protocol.signing.ledger import Receipt
from protocol.signing.signatures import Release
from protocol.study.clinic import ClinicName

Body = TypeVar("Body", bound=Record)

HELLO = "query.hello"
OFFER = "query.offer"


class Hello(Record):
    """A node's answer to the first query, which tells the coordinator which clinic it is."""

    clinic: ClinicName


class JobRequest(Record):
    """A request to do a job. One to train has the parent's signed ancestry, in `chain`."""

    offer: JobOffer
    chain: tuple[SignedCheckpoint, ...]
    receipt: Receipt | None
    receipt_time: str = ""
    """When the receipt's entry was made, in ISO 8601."""


class JobReply(Record):
    """A job's result, with the node's signature."""

    result: Result
    release: Release


def pack(body: Record | None, files: Files | None = None) -> RecordDict:
    """Return the content of a Flower message that carries a record and files."""
    fields = ConfigRecord({"type": type(body).__name__, "files": files or []})
    if body is not None:
        fields["body"] = body.canonical()
    return RecordDict({"sponge": fields})


def has_record(content: RecordDict, kind: type[Record]) -> bool:
    """Return whether a message carries a record of this class."""
    return content.config_records["sponge"]["type"] == kind.__name__


def unpack(content: RecordDict, kind: type[Body]) -> tuple[Body, Files]:
    """Return the record and the files that `pack` put in a message."""
    fields = content.config_records["sponge"]
    body, files = fields["body"], fields["files"]
    assert isinstance(body, bytes)
    assert isinstance(files, list)
    return kind.parse(body, "A message"), [file for file in files if isinstance(file, bytes)]
