"""The append-only ledger in SQL. Each entry is signed, and holds the hash of the one before it."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from sqlalchemy import Connection, func, select

from coordinator.registry import tables
from protocol.records import Digest, Record, sha256
from protocol.signing.ledger import INITIAL_HASH, LedgerEntry

_RECORDS = (
    tables.studies.c.submission,
    tables.jobs.c.record,
    tables.amendments.c.record,
    tables.statements.c.record,
)


class LedgerRow(NamedTuple):
    """An entry as it is stored, with its record. Nothing in it has been checked."""

    position: int
    entry: str
    hash: str
    signature: str
    """Empty for an entry of version 1."""
    record: str


def rows(connection: Connection, after: int = 0, limit: int | None = None) -> list[LedgerRow]:
    own = tables.ledger.c
    query = select(
        *(own.position, own.entry, own.hash),
        *(func.coalesce(own.signature, ""), func.coalesce(*_RECORDS, "")),
    ).select_from(tables.ledger)
    for column in _RECORDS:
        query = query.outerjoin(column.table, column.table.c.position == own.position)
    query = query.where(own.position > after).order_by(own.position).limit(limit)
    return [LedgerRow(*row) for row in connection.execute(query)]


def count_records(connection: Connection, after: int = 0) -> int:
    """There is one for each entry. Any more were added, or have lost their entries."""
    counts = (select(func.count()).where(column.table.c.position > after) for column in _RECORDS)
    return sum(connection.scalar(count) or 0 for count in counts)


def count_entries(connection: Connection) -> int:
    return connection.scalar(select(func.count()).select_from(tables.ledger)) or 0


def entry_of(row: LedgerRow, after: LedgerRow | None) -> LedgerEntry:
    """The row's entry. Raises `ValueError` with the cause, unless it follows `after`."""
    try:
        entry = LedgerEntry.model_validate_json(row.entry)
    except ValueError:
        raise ValueError("it cannot be read") from None
    position, previous = (after.position + 1, after.hash) if after else (1, INITIAL_HASH)
    if (row.position, entry.position) != (position, position):
        raise ValueError("it is missing, or another stands in its place")
    if row.hash != sha256(row.entry.encode()):
        raise ValueError("its text does not have its hash")
    if entry.previous != previous:
        raise ValueError("it does not name the hash of the entry before it")
    return entry


def first_broken(ledger: Iterable[LedgerRow], after: LedgerRow | None = None) -> int | None:
    """The first position at which the chain does not hold, or None if it is whole."""
    for row in ledger:
        try:
            entry_of(row, after)
        except ValueError:
            return after.position + 1 if after else 1
        after = row
    return None


class AuthorityRecord(Record):
    """The authority that signs this entry and all after it."""

    format_version: Literal[1] = 1
    certificate: str
    """As PEM."""


class Membership(Record):
    """Of an enrolment or a revocation."""

    format_version: Literal[1] = 1
    name: str
    role: str


class Adoption(Record):
    """A checkpoint from before Sponge signed, for which the coordinator alone vouches."""

    format_version: Literal[1] = 1
    checkpoint: Digest
