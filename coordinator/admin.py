"""What is done on the coordinator's own machine."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Self, get_args

from grpc_health.v1 import health_pb2

from coordinator.backup import restore_backup, write_backup
from coordinator.identity.local_operator import LOCAL_OPERATOR, local_operator, members_of
from coordinator.identity.members import Member, Members
from coordinator.registry.authority import AUTHORITY_FILE
from coordinator.registry.database import Database
from coordinator.run_folder import RunFolder
from coordinator.server.server import serving
from coordinator.settings import CoordinatorSettings
from protocol.config.yaml_file import validate_settings, write_settings
from protocol.errors import RefusedError, RunError
from protocol.rpc.address import NO_PROXY
from protocol.rpc.client import Client
from protocol.signing.certificates import MemberRole, fingerprint
from protocol.study.clinic import clinic_name

_MOST_HOURS = 30 * 24


class Coordinator:
    def __init__(self, folder: str | PathLike[str]) -> None:
        self._run = RunFolder(Path(folder))

    @classmethod
    def init(
        cls,
        folder: str | PathLike[str],
        *,
        address: str | None = None,
        other_names: Sequence[str] = (),
        listen: str | None = None,
        database: str | None = None,
        mlflow: str | None = None,
    ) -> Self:
        """Make a coordinator in a new folder, with its certificate authority."""
        run = RunFolder(Path(folder))
        if (run.keys / AUTHORITY_FILE).exists():
            raise RefusedError(
                f"{run.path} has an authority already, and a new one would lock every member out. "
                f"To change a setting, edit {run.settings_file}."
            )
        if run.settings_file.exists() and run.registry.is_founded():
            raise RefusedError(
                f"{run.keys / AUTHORITY_FILE} is missing. Restore it from a backup: a new "
                "authority would lock every member out."
            )
        given = {"address": address, "listen": listen, "database": database, "mlflow": mlflow}
        settings = validate_settings(CoordinatorSettings, {**given, "other_names": other_names})
        if not run.settings_file.exists():
            run.require_empty()
        if database:
            Database(database).require_unused()
        write_settings(run.settings_file, settings)
        run.mark()
        run.histories()
        run.registry.authority()
        return cls(folder)

    @classmethod
    def restore(
        cls,
        backup: str | PathLike[str],
        folder: str | PathLike[str],
        *,
        database: str | None = None,
    ) -> Self:
        """Into a new folder: on SQLite, or on the empty PostgreSQL `database`."""
        restore_backup(Path(backup), RunFolder(Path(folder)), database)
        return cls(folder)

    @property
    def fingerprint(self) -> str:
        """The SHA-256 of the authority's certificate."""
        return fingerprint(self._members().authority.certificate)

    @contextmanager
    def serve(self, *, metrics_port: int | None = None) -> Iterator[int]:
        """Serve while the block lasts, and yield the port."""
        settings = self._members().settings
        if metrics_port is not None:
            settings = settings.model_copy(update={"metrics_port": metrics_port})
        with self._run.running(), serving(self._run, settings) as port:
            yield port

    def invite(self, name: str, *, role: MemberRole = "node", hours: float = 72) -> str:
        """A token that can be used once. For a node, `name` is its clinic's name in studies."""
        if role not in get_args(MemberRole):
            raise RefusedError(f"There is no role '{role}'. Choose node, operator or auditor.")
        if not 0 < hours <= _MOST_HOURS:
            raise RefusedError(f"--hours is {hours}. Give more than 0, and at most {_MOST_HOURS}.")
        if name == LOCAL_OPERATOR:
            raise RefusedError(f"'{name}' is whoever works in this folder. Choose another name.")
        try:
            clinic_name(name)
        except ValueError as error:
            raise RefusedError(f"{error}.") from None
        return self._members().invite(name, role, hours * 3600).as_token()

    def revoke(self, name: str) -> None:
        """It takes effect at the member's next call."""
        if name == LOCAL_OPERATOR:
            raise RefusedError(f"'{name}' is whoever can read {self._run.keys}. Restrict that.")
        self._members().revoke(name)

    def members(self) -> list[Member]:
        return [member for member in self._members().listed() if member.name != LOCAL_OPERATOR]

    def backup(self, out: str | PathLike[str]) -> None:
        """It works while the coordinator serves. The archive holds the authority's key."""
        write_backup(self._run, Path(out))

    def health(self) -> None:
        """Ask the standard health service, and raise `RunError` unless it is serving."""
        with Client(local_operator(self._run), NO_PROXY) as link:
            if link.health() != health_pb2.HealthCheckResponse.SERVING:
                raise RunError("The coordinator is shutting down.")

    def _members(self) -> Members:
        return members_of(self._run)
