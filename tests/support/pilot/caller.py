"""A node's calls, made one by one, with no model behind them."""

from pathlib import Path

import sponge
from protocol.checkpoints.manifest import FileRef
from protocol.checkpoints.store import FileStore
from protocol.jobs.assignments import Assignment, JobProgress
from protocol.jobs.offer import Files, JobOffer
from protocol.jobs.results import Result
from protocol.rpc import sponge_v1_pb2 as wire
from protocol.rpc.address import NO_PROXY
from protocol.rpc.client import Client
from protocol.rpc.enrolment import enrol
from protocol.rpc.transfer import push
from protocol.signing.release import Release
from protocol.signing.signatures import Signer


class Caller:
    def __init__(self, coordinator: sponge.Coordinator, name: str, folder: Path) -> None:
        self.folder = folder
        self.store = FileStore(folder / "files")
        self.link = Client(enrol(folder, coordinator.invite(name), ("node",), NO_PROXY), NO_PROXY)
        self.client = self.link
        self.signer = Signer.of_folder(folder)

    def take(self) -> JobOffer | None:
        content = self.link.call("Take", wire.Holdings(studies=["*"])).assignment
        return Assignment.model_validate_json(content).offer if content else None

    def beat(self, *holdings: JobProgress) -> wire.HeartbeatReply:
        request = wire.Holdings(studies=["*"], holdings=[one.canonical() for one in holdings])
        reply: wire.HeartbeatReply = self.link.call("Heartbeat", request)
        return reply

    def keep(self, files: Files) -> list[FileRef]:
        return [FileRef(sha256=self.store.put(content), size=len(content)) for content in files]

    def deliver(self, result: Result, files: list[FileRef]) -> None:
        self.upload(result, files)
        self.finish(result)

    def upload(self, result: Result, files: list[FileRef]) -> None:
        for file in files:
            push(self.link, result.job, file, self.store.path(file.sha256))

    def finish(self, result: Result) -> None:
        release = Release.of_result(result, self.signer).canonical()
        self.link.call("Finish", wire.JobResult(result=result.canonical(), release=release))
