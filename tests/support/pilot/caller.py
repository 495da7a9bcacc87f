"""A node without a model, whose calls to the coordinator a test makes one by one."""

from pathlib import Path
from typing import Any

from google.protobuf.message_factory import GetMessageClass

import sponge
from protocol.checkpoints.manifest import FileRef
from protocol.checkpoints.store import FileStore
from protocol.jobs.offer import Assignment, Files, JobOffer, JobProgress
from protocol.jobs.results import Result
from protocol.rpc import sponge_v1_pb2 as wire
from protocol.rpc.client import Client, push
from protocol.rpc.credentials import NO_PROXY
from protocol.rpc.enrolment import enrol
from protocol.signing.signatures import Release, Signer

METHODS = wire.DESCRIPTOR.services_by_name["Coordinator"].methods_by_name


class Caller:
    """An enrolled node that accepts every study."""

    def __init__(self, coordinator: sponge.Coordinator, name: str, folder: Path) -> None:
        self.folder = folder
        self.store = FileStore(folder / "files")
        self.client = Client(enrol(folder, coordinator.invite(name), ("node",), NO_PROXY), NO_PROXY)
        self.signer = Signer.of_folder(folder)
        self.seal = ""
        """The seal of the notes, which is sent with each result."""

    def take(self) -> JobOffer | None:
        """Take the next job, if one is ready."""
        content = self.client.stub.Take(wire.Holdings(studies=["*"])).assignment
        return Assignment.model_validate_json(content).offer if content else None

    def beat(self, *jobs: JobProgress, **fields: Any) -> wire.HeartbeatReply:
        """Send a heartbeat that reports `jobs`, with any other `fields` of its message."""
        holdings = [job.canonical() for job in jobs]
        request = wire.Holdings(**{"studies": ["*"], "holdings": holdings, **fields})
        return self.client.stub.Heartbeat(request)

    def keep(self, files: Files) -> list[FileRef]:
        """Put files in the node's store, from which they can be uploaded."""
        return [FileRef(sha256=self.store.put(content), size=len(content)) for content in files]

    def deliver(self, result: Result, files: list[FileRef]) -> None:
        """Upload a result's files, and then send the result."""
        self.upload(result, files)
        self.finish(result)

    def upload(self, result: Result, files: list[FileRef]) -> None:
        """Upload a result's files from the node's store."""
        for file in files:
            push(self.client, result.job, file, self.store.path(file.sha256))

    def finish(self, result: Result) -> None:
        """Sign and send a result."""
        release = Release.of_result(result, self.signer).canonical()
        request = wire.JobResult(result=result.canonical(), release=release, seal=self.seal)
        self.client.stub.Finish(request)


def call_with_empty_request(client: Client, name: str) -> None:
    """Make the call of this name with an empty request, and read all of its replies."""
    method = METHODS[name]
    request = GetMessageClass(method.input_type)()
    reply = getattr(client.stub, name)(iter([request]) if method.client_streaming else request)
    if method.server_streaming:
        list(reply)
