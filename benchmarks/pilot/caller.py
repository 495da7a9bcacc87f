"""A node's calls, made one by one, with no model behind them."""

from pathlib import Path

import deploy
from protocol.exchange import Files, Offer
from protocol.manifest import File
from protocol.pilot import Assignment, Holding
from protocol.release import Release
from protocol.results import Result
from protocol.rpc import sponge_v1_pb2 as wire
from protocol.rpc.address import NO_PROXY
from protocol.rpc.enrolment import enrol
from protocol.rpc.link import Link
from protocol.rpc.transfer import push
from protocol.signatures import Signer
from protocol.store import FileStore


class Caller:
    def __init__(self, coordinator: deploy.Coordinator, name: str, folder: Path) -> None:
        self.folder = folder
        self.store = FileStore(folder / "files")
        self.link = Link(enrol(folder, coordinator.invite(name), ("node",), NO_PROXY), NO_PROXY)
        self.signer = Signer.of_folder(folder)

    def take(self) -> Offer | None:
        content = self.link.call("Take", wire.Holdings(studies=["*"])).assignment
        return Assignment.model_validate_json(content).offer if content else None

    def beat(self, *holdings: Holding) -> wire.HeartbeatReply:
        request = wire.Holdings(studies=["*"], holdings=[one.canonical() for one in holdings])
        reply: wire.HeartbeatReply = self.link.call("Heartbeat", request)
        return reply

    def keep(self, files: Files) -> list[File]:
        return [File(sha256=self.store.put(content), size=len(content)) for content in files]

    def deliver(self, result: Result, files: list[File]) -> None:
        self.upload(result, files)
        self.finish(result)

    def upload(self, result: Result, files: list[File]) -> None:
        for file in files:
            push(self.link, result.job, file, self.store.path(file.sha256))

    def finish(self, result: Result) -> None:
        release = Release.of_result(result, self.signer).canonical()
        self.link.call("Finish", wire.JobResult(result=result.canonical(), release=release))
