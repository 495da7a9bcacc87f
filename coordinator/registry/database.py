"""The registry's tables, as the newest migration leaves them, and transactions on them."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy import Column, Double, ForeignKey, Index, Integer, MetaData, String, Table, Text
from sqlalchemy.exc import ArgumentError, DatabaseError

from protocol.errors import RefusedError, RunError

_LOCK_WAIT_SECONDS = 60
_WRITER_LOCK = 0x5350_4F4E_4745  # The key of PostgreSQL's advisory lock: "SPONGE" in ASCII.
SCHEMA_VERSION = "3"
SCHEMA = MetaData()
LEDGER = Table(
    "ledger",
    SCHEMA,
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("entry", Text, nullable=False),
    Column("hash", String(64), nullable=False),
    Column("signature", Text),
)


def _position() -> Column[int]:
    """Return the column that points to the ledger entry which vouches for a row."""
    return Column("position", Integer, ForeignKey("ledger.position"), nullable=False)


STUDIES = Table(
    "studies",
    SCHEMA,
    Column("id", String(64), primary_key=True),
    Column("submission", Text, nullable=False),
    _position(),
    Index("studies_position", "position"),
)

# The key allows a study one checkpoint for each sequence, so a chain cannot fork.
CHECKPOINTS = Table(
    "checkpoints",
    SCHEMA,
    Column("study", String(64), ForeignKey("studies.id"), primary_key=True),
    Column("sequence", Text, primary_key=True),
    Column("id", String(64), nullable=False),
    Column("weights", String(64), nullable=False),
    _position(),
)

JOBS = Table(
    "jobs",
    SCHEMA,
    Column("id", String(64), primary_key=True),
    Column("study", String(64), ForeignKey("studies.id"), nullable=False),
    Column("record", Text, nullable=False),
    _position(),
    Index("jobs_position", "position"),
)

AMENDMENTS = Table(
    "amendments",
    SCHEMA,
    Column("position", Integer, ForeignKey("ledger.position"), primary_key=True),
    Column("study", String(64), ForeignKey("studies.id"), nullable=False),
    Column("record", Text, nullable=False),
)

# The record of each event that has no table of its own.
STATEMENTS = Table(
    "statements",
    SCHEMA,
    Column("position", Integer, ForeignKey("ledger.position"), primary_key=True),
    Column("record", Text, nullable=False),
)

# A row for each invitation. Times are Unix seconds. `expires` is its newest certificate's.
MEMBERS = Table(
    "members",
    SCHEMA,
    Column("enrolment", String(32), primary_key=True),
    Column("name", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("invited", Double, nullable=False),
    Column("expires", Double, nullable=False),
    Column("first_certificate", Text),
    Column("revoked", Double),
)


class DamagedError(RefusedError):
    """The registry's database has changed since it was written, or cannot be read."""


def require_sqlite_file(path: Path) -> None:
    """Refuse a database file that is missing or empty, which SQLite would take for a new one."""
    if not (path.exists() and path.stat().st_size):
        raise _damaged(str(path), "it is missing or empty")


def _damaged(name: str, cause: str) -> DamagedError:
    return DamagedError(
        f"The registry {name} is damaged: {cause}. Restore it from a backup, or run the study in a "
        "new folder."
    )


class Database:
    """An SQLite file, or a PostgreSQL database by its URL. It is migrated when it is opened."""

    def __init__(self, place: Path | str) -> None:
        self._sqlite = isinstance(place, Path)
        if isinstance(place, Path):
            url = sa.URL.create("sqlite", database=str(place.absolute()))
            # The driver would commit before each change of schema, so `transaction` begins its own.
            options = {"isolation_level": None, "timeout": _LOCK_WAIT_SECONDS}
            self._engine = sa.create_engine(url, connect_args=options)
        else:
            self._engine = _postgres_engine(place)
        self.name = str(place if self._sqlite else self._engine.url.set(query={}))
        """The database's name for messages, which holds no password."""
        self._inode: int | None = None
        self._migrate()

    def close(self) -> None:
        """Close all connections to the database."""
        self._engine.dispose()

    @contextmanager
    def transaction(self, write: bool = False) -> Iterator[sa.Connection]:
        """Open one consistent view. A writer takes its lock at once, so writers go in turn."""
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
            self._engine.dispose()  # The next attempt opens the database afresh.
            code = getattr(error.orig, "sqlite_errorcode", 0) & 0xFF
            cause = str(error.orig).partition("\n")[0]
            if code == sqlite3.SQLITE_FULL:
                raise OSError(errno.ENOSPC, "No space left on device", self.name) from error
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or "no such table" in cause:
                raise self.damaged(cause) from error
            hint = "disk and the file's permissions" if self._sqlite else "database server and URL"
            raise RunError(f"{self.name}: {cause}. Check the {hint}.") from error

    def require_writable(self) -> None:
        """Raise the error that a write would meet. The trial write is rolled back."""
        if self._sqlite:
            require_sqlite_file(file := Path(str(self._engine.url.database)))
            if self._inode != (inode := file.stat().st_ino):
                # Open connections would hold on to a file that has been replaced by a copy.
                self._engine.dispose()
                self._inode = inode
        with self.transaction(write=True) as connection:
            row = {"enrolment": "", "name": "", "role": "", "invited": 0, "expires": 0}
            connection.execute(MEMBERS.insert(), row)
            connection.rollback()

    def require_unused(self) -> None:
        """Refuse a database that already holds any row."""
        with self.transaction() as connection:
            for table in SCHEMA.sorted_tables:
                if connection.execute(table.select().limit(1)).first():
                    raise RefusedError(f"The database {self.name} is in use. Name an empty one.")

    def damaged(self, cause: str) -> DamagedError:
        """Return the error that tells the operator of a damaged registry, and what to do."""
        return _damaged(self.name, cause)

    def _migrate(self) -> None:
        with self.transaction() as connection:
            if sa.inspect(connection).has_table("alembic_version"):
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


def _postgres_engine(address: str) -> sa.Engine:
    try:
        url = sa.make_url(address)
    except (ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgresql", "postgres"):
        raise RefusedError("The database must be given as postgresql://user:password@host/name.")
    try:
        url = url.set(drivername="postgresql+psycopg")
        return sa.create_engine(url, pool_pre_ping=True, connect_args={"connect_timeout": 10})
    except ImportError:
        raise RefusedError(
            "PostgreSQL's driver is not installed. Install Sponge with its `postgres` extra."
        ) from None
