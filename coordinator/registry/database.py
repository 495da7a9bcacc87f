"""Transactions on the registry's SQLite file or PostgreSQL database, and its migration."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, create_engine, inspect, make_url
from sqlalchemy.exc import ArgumentError, DatabaseError

from coordinator.registry.tables import SCHEMA_VERSION, metadata
from protocol.errors import RefusedError, RunError

_LOCK_WAIT_SECONDS = 60
_WRITER_LOCK = 0x5350_4F4E_4745


class DamagedError(RefusedError):
    """The registry is not as it was written."""


class Database:
    def __init__(self, place: Path | str) -> None:
        """`place` is an SQLite file, or the URL of a PostgreSQL database."""
        self._sqlite = isinstance(place, Path)
        self._engine = _sqlite(place) if isinstance(place, Path) else _postgresql(place)
        self.name = str(place if self._sqlite else self._engine.url.set(query={}))
        """For messages. It holds no password."""
        self._migrate()

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def transaction(self, write: bool = False) -> Iterator[Connection]:
        """One consistent view. A writer takes its lock at once, so writers go in turn."""
        if self._sqlite:
            opening = ["PRAGMA foreign_keys = ON", "BEGIN IMMEDIATE" if write else "BEGIN"]
        elif write:
            opening = [f"SELECT pg_advisory_xact_lock({_WRITER_LOCK})"]
        else:
            opening = ["SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"]
        try:
            with self._engine.begin() as connection:
                for statement in opening:
                    connection.exec_driver_sql(statement)
                yield connection
        except DatabaseError as error:
            code = getattr(error.orig, "sqlite_errorcode", 0) & 0xFF
            cause = str(error.orig).partition("\n")[0]
            if code == sqlite3.SQLITE_FULL:
                raise OSError(errno.ENOSPC, "No space left on device", self.name) from error
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise self.damaged(cause) from error
            fix = (
                "the disk and the file's permissions" if self._sqlite else "the server and the URL"
            )
            raise RunError(f"{self.name}: {cause}. Check {fix}.") from error

    def require_unused(self) -> None:
        with self.transaction() as connection:
            if any(
                connection.execute(table.select().limit(1)).first()
                for table in metadata.sorted_tables
            ):
                raise RefusedError(f"The database {self.name} is in use. Name an empty one.")

    def damaged(self, cause: str) -> DamagedError:
        return DamagedError(
            f"The registry {self.name} is damaged: {cause}. Restore it from a backup, or run the "
            "study in a new folder."
        )

    def _migrate(self) -> None:
        with self.transaction() as connection:
            if inspect(connection).has_table("alembic_version"):
                stored = connection.exec_driver_sql("SELECT version_num FROM alembic_version")
                if stored.scalar() == SCHEMA_VERSION:
                    return

        from alembic import command, config, util

        settings = config.Config()
        folder = Path(__file__).with_name("migrations")
        settings.set_main_option("script_location", str(folder).replace("%", "%%"))
        with self.transaction(write=True) as connection:
            settings.attributes["connection"] = connection
            try:
                command.upgrade(settings, SCHEMA_VERSION)
            except util.CommandError:
                raise RefusedError(
                    f"{self.name} was written by a newer Sponge. Upgrade Sponge to read it."
                ) from None


def _sqlite(path: Path) -> Engine:
    # The driver would commit before each change of schema, so `transaction` begins its own.
    return create_engine(
        URL.create("sqlite", database=str(path.absolute())),
        connect_args={"isolation_level": None, "timeout": _LOCK_WAIT_SECONDS},
    )


def _postgresql(address: str) -> Engine:
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgresql", "postgres"):
        raise RefusedError("The database must be given as postgresql://user:password@host/name.")
    try:
        return create_engine(
            url.set(drivername="postgresql+psycopg"),
            pool_pre_ping=True,
            connect_args={"connect_timeout": 10},
        )
    except ImportError:
        raise RefusedError(
            "PostgreSQL's driver is not installed. Install Sponge with its `postgres` extra."
        ) from None
