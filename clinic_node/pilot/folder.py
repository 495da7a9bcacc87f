"""A node's folder in a pilot: its `node.yaml`, its identity, its outbox and its state."""

import sys
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from clinic_node.jobs.node import Node
from clinic_node.privacy.approval import EgressLog, Outbox
from clinic_node.settings import HospitalSettings, NodeSettings, SharedSettings
from clinic_node.state import NodeState
from protocol.config.yaml_file import YamlFile, resolve_path, write_settings
from protocol.errors import RefusedError
from protocol.files import StrPath
from protocol.jobs.offer import ANY_STUDY
from protocol.rpc.client import Client
from protocol.rpc.credentials import NO_PROXY, Credentials
from sponge_core.files import user_cache


class NodeFolder:
    """Opens the parts of a node's folder, and builds its `Node` and its gRPC client."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.settings_file = path / "node.yaml"
        self.state = NodeState(path)
        self.egress_log = EgressLog(path / "sent.jsonl")
        self.outbox = Outbox(path, self.egress_log)

    @cached_property
    def settings(self) -> HospitalSettings:
        """The contents of `node.yaml`, read once."""
        self.require_node()
        return YamlFile(self.settings_file).read(HospitalSettings)

    @property
    def backbone(self) -> str:
        """The backbone's hub name, or its folder as an absolute path."""
        name = self.settings.backbone
        folder = self.path / Path(name).expanduser()
        return str(folder.absolute()) if folder.is_dir() or name.startswith(".") else name

    def require_node(self) -> None:
        """Refuse a folder that has no `node.yaml`."""
        if not self.settings_file.is_file():
            raise RefusedError(
                f"{self.path} has no node.yaml. Write one with "
                f"`sponge node init {self.path} --data NOTES --study NAME`."
            )

    def resolve(self, name: str) -> Path:
        """Return the path of a file that `node.yaml` names."""
        return resolve_path(self.settings_file, name)

    def client(self) -> Client:
        """Return a client that calls the coordinator with this node's certificate."""
        return Client(Credentials.load(self.path, "node"), self.settings.proxy)

    def node(self, clinic: str, threads: int, authority: str = "") -> Node:
        """Return the `Node` that runs jobs here, on `threads` threads or the hospital's cap."""
        settings = self.settings
        pooled = (settings.pool or ()) if settings.simulated else ()
        pool = (NodeFolder(self.path.parent / name).node(name, threads).settings for name in pooled)
        return Node(
            NodeSettings(
                clinic=clinic,
                data=self.resolve(settings.data),
                reading=settings.with_absolute_paths(self.resolve),
                folder=self.path,
                backbone=self.backbone,
                threads=min(threads, settings.max_threads),
                authority=authority,
                pool=tuple(pool),
                **settings.model_dump(include=set(SharedSettings.model_fields)),
            )
        )


def set_up_simulated_node(node: NodeSettings) -> None:
    """Make the node's folder, with settings that accept any job and need no approval."""
    folder = NodeFolder(node.folder)
    folder.state.prepare()
    settings = HospitalSettings(
        data=str(node.data),
        studies=(ANY_STUDY,),
        release="automatic",
        max_threads=node.threads,
        max_epochs=sys.maxsize,
        backbone=str(node.backbone),
        proxy=NO_PROXY,
        simulated=True,
        pool=tuple(member.clinic for member in node.pool) or None,
        **node.model_dump(include={"role", "max_cache_gb", "privacy"}),
        **node.reading.model_dump(),
    )
    write_settings(folder.settings_file, settings)


def clear_cache(folder: StrPath | None = None) -> int:
    """Delete a cache, and return the number of bytes freed. No result changes.

    If `folder` is a node's folder or a simulation's run folder, its encoded notes are deleted.
    Without it, the user's cache of geneses and encoded public titles is deleted.
    """
    if folder is None:
        files = [*user_cache().glob("titles/*.safetensors"), *user_cache().glob("genesis/*/*")]
    else:
        nodes = map(NodeFolder, (Path(folder), *Path(folder).glob("nodes/*")))
        caches = [node.state.encodings for node in nodes if node.settings_file.is_file()]
        if not caches:
            raise RefusedError(f"{folder} is no node's folder, and no simulation's. Name one.")
        files = [path for cache in caches for path in cache.glob("*.safetensors")]
    freed = 0
    for path in files:
        with suppress(FileNotFoundError):
            size = path.stat().st_size
            path.unlink()
            freed += size
    return freed
