"""Records and files as the content of a Flower message."""

from typing import TypeVar

from flwr.app import ConfigRecord, RecordDict

from protocol.jobs.offer import Files, JobOffer
from protocol.jobs.results import Result
from protocol.records import Record
from protocol.signing.chain import SignedCheckpoint
from protocol.signing.ledger import Receipt
from protocol.signing.release import Release
from protocol.study.clinic import ClinicName

Body = TypeVar("Body", bound=Record)

HELLO = "query.hello"
OFFER = "query.offer"


def pack(body: Record | None, files: Files | None = None) -> RecordDict:
    fields = ConfigRecord({"type": type(body).__name__, "files": files or []})
    if body is not None:
        fields["body"] = body.canonical()
    return RecordDict({"sponge": fields})


def holds(content: RecordDict, kind: type[Record]) -> bool:
    return content.config_records["sponge"]["type"] == kind.__name__


def unpack(content: RecordDict, kind: type[Body]) -> tuple[Body, Files]:
    fields = content.config_records["sponge"]
    body, files = fields["body"], fields["files"]
    assert isinstance(body, bytes)
    assert isinstance(files, list)
    return kind.parse(body, "A message"), [file for file in files if isinstance(file, bytes)]


class Hello(Record):
    clinic: ClinicName


class JobRequest(Record):
    offer: JobOffer
    chain: tuple[SignedCheckpoint, ...]
    """The parent's signed ancestry, for a job to train."""
    receipt: Receipt | None


class JobReply(Record):
    result: Result
    release: Release
