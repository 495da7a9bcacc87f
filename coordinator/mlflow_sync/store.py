"""The MLflow store that is embedded in a run folder, and MLflow's web pages over it."""

import logging
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from urllib.parse import quote

from alembic.script import ScriptDirectory
from mlflow import MlflowClient, __version__
from mlflow.store import db_migrations

from coordinator.mlflow_sync.ui_access import access_settings, names_of
from protocol.errors import RefusedError, RunError
from protocol.rpc.credentials import address_of

_START_SECONDS = 180
_COLUMNS_WITH_PATHS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


class EmbeddedStore:
    """An SQLite database and a folder of artifacts, which MLflow uses without a server."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.database = self.folder / "mlflow.db"
        self.uri = _uri(self.database)
        self.artifacts = (self.folder / "artifacts").as_uri()

    def client(self) -> MlflowClient:
        """Return a client, after creating the store if need be and correcting its paths."""
        logging.getLogger("mlflow").setLevel(logging.ERROR)
        logging.getLogger("alembic").setLevel(logging.ERROR)
        if not self.database.exists():
            self._create()
        self._require_known_schema()
        self._correct_paths()
        return MlflowClient(tracking_uri=self.uri, registry_uri=self.uri)

    def _create(self) -> None:
        """Create the database aside, since a kill could leave MLflow's migrations half done."""
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        for stale in self.folder.glob(".new-*"):
            shutil.rmtree(stale)
        # MLflow remembers each address that it has opened, so each attempt gets a new name.
        staged = Path(tempfile.mkdtemp(prefix=".new-", dir=self.folder)) / self.database.name
        SqlAlchemyStore(_uri(staged), self.artifacts).engine.dispose()
        staged.replace(self.database)
        shutil.rmtree(staged.parent)

    def _require_known_schema(self) -> None:
        """Refuse, before anything is written, a store that another version of MLflow made."""
        with closing(sqlite3.connect(self.database, timeout=60)) as database:
            (found,) = database.execute("SELECT max(version_num) FROM alembic_version").fetchone()
        newest, *older = _schema_versions()
        if found == newest:
            return
        age, keep = "a newer", "install that MLflow"
        if found in older:
            age, keep = "an older", f"run `mlflow db upgrade {self.uri}`"
        raise RunError(
            f"The MLflow store in {self.folder} was made by {age} MLflow than this one, which is "
            f"{__version__}. Delete that folder, and Sponge rebuilds it from the ledger. To keep "
            f"what people added to it, {keep} instead."
        )

    def _correct_paths(self) -> None:
        """Correct MLflow's absolute paths if the run folder has been renamed or copied."""
        with closing(sqlite3.connect(self.database, timeout=60)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS sponge_place (artifacts TEXT NOT NULL)")
            earlier = database.execute("SELECT artifacts FROM sponge_place").fetchone()
            if earlier == (self.artifacts,):
                return
            for table, column in _COLUMNS_WITH_PATHS if earlier else ():
                update = f"UPDATE {table} SET {column} = replace({column}, ?, ?)"
                database.execute(update, (earlier[0], self.artifacts))
            database.execute("DELETE FROM sponge_place")
            database.execute("INSERT INTO sponge_place VALUES (?)", (self.artifacts,))


@cache
def _schema_versions() -> list[str]:
    """Return the versions of the database that the installed MLflow knows, the newest first."""
    migrations = ScriptDirectory(Path(db_migrations.__file__).parent)
    return [migration.revision for migration in migrations.walk_revisions()]


def _uri(database: Path) -> str:
    return f"sqlite:///{quote(str(database))}"


@contextmanager
def serving_ui(folder: Path, host: str, port: int) -> Iterator[str]:
    """Run MLflow's web server, and yield its address once it answers. Port 0 is any free port."""
    store, host = EmbeddedStore(folder), host.strip("[]")
    address, port = _free_address(host, port)
    command = [
        *(sys.executable, "-P", "-m", "mlflow", "server", "--workers=1", "--no-serve-artifacts"),
        *(f"--backend-store-uri={store.uri}", f"--default-artifact-root={store.artifacts}"),
        *(f"--host={host}", f"--port={port}"),
    ]
    # The job runner would start a dozen more processes, for features that Sponge does not use.
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    environment |= access_settings(names_of(host, address), port, os.environ)
    log = folder / "server.log"
    with log.open("wb") as output:
        server = subprocess.Popen(
            command, env=environment, stdout=output, stderr=output, start_new_session=True
        )
    try:
        _wait_for(server, host, port, log)
        yield f"http://{address_of(host, port)}"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def _free_address(host: str, port: int) -> tuple[str, int]:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        with socket.create_server((host, port), family=family) as probe:
            address, port = probe.getsockname()[:2]
            return address, port
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "No such host"
        raise RefusedError(
            f"Cannot listen on {host}, port {port}: {cause}. Choose another --host or --port."
        ) from None


def _wait_for(server: subprocess.Popen[bytes], host: str, port: int, log: Path) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection((host, port), timeout=1):
            return
        time.sleep(0.2)
    raise RunError(f"MLflow's server did not start. See {log}.")
