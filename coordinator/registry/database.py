"""Transactions on the registry's SQLite file, and bringing its schema up to date."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, NullPool, create_engine, inspect
from sqlalchemy.exc import DatabaseError

from coordinator.registry.tables import SCHEMA_VERSION
from protocol.errors import RefusedError, RunError

_LOCK_WAIT_SECONDS = 60


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        # The driver would commit before each change of schema, so transactions are begun here.
        self._engine = create_engine(
            URL.create("sqlite", database=str(path)),
            poolclass=NullPool,
            connect_args={"isolation_level": None, "timeout": _LOCK_WAIT_SECONDS},
        )
        self._migrate()

    @contextmanager
    def transaction(self, write: bool = False) -> Iterator[Connection]:
        """One consistent view. A writer takes its lock at once, so writers go in turn."""
        try:
            with self._engine.begin() as connection:
                connection.exec_driver_sql("PRAGMA foreign_keys = ON")
                connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
                yield connection
        except DatabaseError as error:
            code = getattr(error.orig, "sqlite_errorcode", 0) & 0xFF
            if code == sqlite3.SQLITE_FULL:
                raise OSError(errno.ENOSPC, "No space left on device", str(self.path)) from error
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise self.damaged(str(error.orig)) from error
            raise RunError(
                f"{self.path}: {error.orig}. Check the disk and the file's permissions."
            ) from error

    def damaged(self, cause: str) -> RefusedError:
        return RefusedError(
            f"The registry {self.path} is damaged: {cause}. Restore it from a backup, or run the "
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
                    f"{self.path} was written by a newer Sponge. Upgrade Sponge to read it."
                ) from None
