"""Every study's history, built up from the ledger and checked against it on the way."""

from sqlalchemy import Connection, select

from coordinator.registry import ledger, tables
from coordinator.registry.database import Database
from coordinator.registry.history import FinishedJob, History
from protocol.amendments import Amendment
from protocol.manifest import Manifest
from protocol.records import sha256
from protocol.store import FileStore
from protocol.study import Submission

_RECORDS = (tables.studies.c.submission, tables.jobs.c.record, tables.amendments.c.record)


class Replay:
    """It reads only the entries that are new to it, so asking often costs little."""

    def __init__(self, database: Database, files: FileStore) -> None:
        self.database = database
        self.files = files
        self._histories: dict[str, History] = {}
        self._last: ledger.Row | None = None

    def catch_up(self, connection: Connection) -> dict[str, History]:
        """By study id, in the order of submission."""
        after = self._last.position if self._last else 0
        rows = ledger.rows(connection, after)
        if after and not rows:
            return self._histories
        if broken := ledger.first_broken(rows, self._last):
            raise self.database.damaged(f"the ledger's chain breaks at entry {broken}")
        records: dict[int, str] = {}
        for column in _RECORDS:
            position = column.table.c.position
            stored = connection.execute(select(position, column).where(position > after))
            records |= {row[0]: row[1] for row in stored}
        entries = [ledger.Entry.model_validate_json(row.entry) for row in rows]
        digests = {position: sha256(record.encode()) for position, record in records.items()}
        if digests != {entry.position: entry.record for entry in entries}:
            raise self.database.damaged("its rows are not those that the ledger vouches for")

        histories, source = dict(self._histories), self.database.name
        for entry in entries:
            record = records[entry.position]
            if entry.event == "study":
                genesis = Manifest.parse(self.files.get(entry.checkpoint), source)
                history = History.begun(Submission.parse(record, source), genesis, entry)
            elif entry.event in ("train", "evaluate"):
                history = histories[entry.study].after(FinishedJob.parse(record, source), entry)
            else:
                history = histories[entry.study].after(Amendment.parse(record, source), entry)
            histories[entry.study] = history
        self._histories, self._last = histories, rows[-1] if rows else None
        return histories
