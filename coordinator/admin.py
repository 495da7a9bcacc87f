"""The public `Coordinator` class: what an operator does on the coordinator's own machine."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from grpc_health.v1 import health_pb2

from coordinator.backup import restore_backup, write_backup
from coordinator.identity import local_operator as local
from coordinator.identity.members import Member
from coordinator.run_folder import RunFolder
from coordinator.server.server import serving
from protocol.errors import RefusedError, RunError, UnknownCallError
from protocol.files import StrPath
from protocol.rpc import sponge_v1_pb2 as wire
from protocol.rpc.client import Client
from protocol.rpc.credentials import NO_PROXY
from protocol.signing.certificates import MemberRole, fingerprint


class Coordinator:
    """A pilot's coordinator, opened from the folder that `init` or `restore` created."""

    def __init__(self, folder: StrPath) -> None:
        self._run = RunFolder(Path(folder))

    @classmethod
    def init(
        cls,
        folder: StrPath,
        *,
        address: str | None = None,
        other_names: Sequence[str] = (),
        listen: str | None = None,
        database: str | None = None,
        mlflow: str | None = None,
    ) -> Self:
        """Make a coordinator in a new folder, with its certificate authority."""
        options = {"address": address, "listen": listen, "database": database, "mlflow": mlflow}
        local.create_coordinator(RunFolder(Path(folder)), {**options, "other_names": other_names})
        return cls(folder)

    @classmethod
    def restore(
        cls,
        backup: StrPath,
        folder: StrPath,
        *,
        database: str | None = None,
    ) -> Self:
        """Restore a backup into a new folder: on SQLite, or on the empty PostgreSQL `database`."""
        restore_backup(Path(backup), RunFolder(Path(folder)), database)
        return cls(folder)

    @property
    def fingerprint(self) -> str:
        """The SHA-256 of the authority's certificate."""
        return fingerprint(local.members_of(self._run).authority.certificate)

    @contextmanager
    def serve(self, *, metrics_port: int | None = None) -> Iterator[int]:
        """Serve while the block lasts, and yield the port."""
        settings = local.members_of(self._run).settings
        if metrics_port is not None:
            settings = settings.model_copy(update={"metrics_port": metrics_port})
        with self._run.locked(), serving(self._run, settings) as port:
            yield port

    def invite(self, name: str, *, role: MemberRole = "node", hours: float = 72) -> str:
        """Return a single-use enrolment token. For a node, `name` is its clinic's name."""
        return local.invite_member(self._run, name, role, hours)

    def revoke(self, name: str) -> None:
        """Deny a member access, from its next call on."""
        if name == local.LOCAL_OPERATOR:
            raise RefusedError(f"'{name}' is whoever can read {self._run.keys}. Restrict that.")
        local.members_of(self._run).revoke(name)

    def members(self) -> list[Member]:
        """Return everyone who was invited, with the state of each."""
        members = local.members_of(self._run).listed()
        return [member for member in members if member.name != local.LOCAL_OPERATOR]

    def backup(self, out: StrPath) -> None:
        """Write a backup, even while serving. The archive holds the authority's private key."""
        write_backup(self._run, Path(out))

    def health(self) -> None:
        """Raise `RunError`, with every cause, unless the server runs and finds no fault.

        It tests that it can write to its database and disk, and that none of its files is damaged.
        """
        with Client(local.local_operator_credentials(self._run), NO_PROXY) as client:
            try:
                faults = list(client.stub.Examine(wire.Empty()).faults)
            except UnknownCallError:  # The server was started before Sponge was upgraded.
                is_serving = client.health() == health_pb2.HealthCheckResponse.SERVING
                faults = [] if is_serving else ["It is shutting down."]
        try:
            self._run.require_run()
        except RefusedError:
            faults.append(
                f"{self._run.path / 'run.json'} is missing or damaged, so no report or backup can "
                "be written. Copy it back from a backup."
            )
        if faults:
            raise RunError(f"The coordinator runs, but cannot do all its work. {' '.join(faults)}")
