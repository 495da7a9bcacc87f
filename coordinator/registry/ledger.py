"""The append-only ledger. Each entry holds the hash of the one before it."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from pydantic import AwareDatetime
from sqlalchemy import Connection, insert, select

from coordinator.registry import tables
from protocol.records import Digest, Record, sha256

START = "0" * 64

Event = Literal["study", "train", "evaluate", "pause", "resume", "skip", "later"]


class Entry(Record):
    format_version: Literal[1] = 1
    position: int
    previous: Digest
    time: AwareDatetime
    event: Event
    study: Digest
    clinic: str | None
    checkpoint: Digest
    """The genesis of a study, the child of a training job, or the one that the event met."""
    record: Digest
    """The digest of the submission, the finished job or the amendment."""


class Row(NamedTuple):
    position: int
    entry: str
    hash: str


def append(
    connection: Connection,
    event: Event,
    study: str,
    clinic: str | None,
    checkpoint: str,
    record: Record,
) -> int:
    """Add an entry within the caller's transaction, and return its position."""
    table = tables.ledger
    last = connection.execute(select(table).order_by(table.c.position.desc()).limit(1)).first()
    entry = Entry(
        position=last.position + 1 if last else 1,
        previous=last.hash if last else START,
        time=datetime.now(UTC),
        event=event,
        study=study,
        clinic=clinic,
        checkpoint=checkpoint,
        record=record.digest,
    )
    row = Row(entry.position, entry.canonical().decode(), entry.digest)
    connection.execute(insert(table).values(row._asdict()))
    return entry.position


def rows(connection: Connection, after: int = 0) -> list[Row]:
    position = tables.ledger.c.position
    stored = connection.execute(select(tables.ledger).where(position > after).order_by(position))
    return [Row(*row) for row in stored]


def first_broken(ledger: Iterable[Row], after: Row | None = None) -> int | None:
    """The first position at which the chain does not hold, or None if it is whole."""
    previous = after.hash if after else START
    for position, row in enumerate(ledger, start=after.position + 1 if after else 1):
        try:
            entry = Entry.model_validate_json(row.entry)
        except ValueError:
            return position
        expected = (position, position, previous, sha256(row.entry.encode()))
        if (row.position, entry.position, entry.previous, row.hash) != expected:
            return position
        previous = row.hash
    return None
