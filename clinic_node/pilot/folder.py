"""A node's folder in a pilot: its settings, its identity, and all its state."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from clinic_node.jobs.node import Node
from clinic_node.pilot.settings import HospitalSettings
from clinic_node.privacy.approval import Outbox, PendingRelease, Verdict
from clinic_node.privacy.egress_log import EgressLog
from clinic_node.settings import NodeSettings
from clinic_node.state import NodeState
from protocol.config.yaml_file import YamlFile, resolve_path
from protocol.errors import RefusedError
from protocol.files import holding_lock
from protocol.rpc.client import Client
from protocol.rpc.credentials import Credentials


class NodeFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.settings_file = path / "node.yaml"
        self.state = NodeState(path)
        self.outbox = Outbox(path)
        self.egress_log = EgressLog(path / "sent.jsonl")

    @cached_property
    def settings(self) -> HospitalSettings:
        self.require_node()
        return YamlFile(self.settings_file).read(HospitalSettings)

    def require_node(self) -> None:
        if not self.settings_file.is_file():
            raise RefusedError(
                f"{self.path} has no node.yaml. Write one with "
                f"`sponge node init {self.path} --data NOTES --study NAME`."
            )

    def verdict(self, parcel: PendingRelease) -> Verdict | None:
        """None while it awaits approval. A rejection stands even under automatic release."""
        if decision := self.outbox.decision(parcel):
            return decision.verdict
        return "released" if self.settings.release == "automatic" else None

    @property
    def backbone(self) -> str:
        """A folder is named relative to the node's own."""
        name = self.settings.backbone
        folder = self.path / Path(name).expanduser()
        return str(folder.absolute()) if folder.is_dir() or name.startswith(".") else name

    def beside(self, name: str) -> Path:
        return resolve_path(self.settings_file, name)

    def client(self) -> Client:
        return Client(Credentials.load(self.path, "node"), self.settings.proxy)

    def node(self, clinic: str, threads: int, authority: str = "") -> Node:
        settings = self.settings
        pooled = (settings.pool or ()) if settings.simulated else ()
        pool = (NodeFolder(self.path.parent / name).node(name, threads).settings for name in pooled)
        return Node(
            NodeSettings(
                clinic=clinic,
                role=settings.role,
                data=self.beside(settings.data),
                reading=settings.located(self.beside),
                folder=self.path,
                backbone=self.backbone,
                threads=min(threads, settings.max_threads),
                max_cache_gb=settings.max_cache_gb,
                privacy=settings.privacy,
                authority=authority,
                peers=settings.peers,
                simulated=settings.simulated,
                pool=tuple(pool),
            )
        )

    @contextmanager
    def running(self) -> Iterator[None]:
        with holding_lock(self.path, f"A node is running in {self.path} already."):
            self.state.prepare()
            yield
