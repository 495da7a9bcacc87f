"""Changes to a copy of a run, as someone with its database, or its authority's key, could make."""

import shutil
import sqlite3
from contextlib import closing

from coordinator.registry.authority import Authority
from coordinator.registry.ledger import LedgerRow
from coordinator.run_folder import RunFolder
from protocol.records import sha256
from protocol.signing.ledger import INITIAL_HASH, LedgerEntry, Receipt


def public_copy(run, to):
    """Copy a run without its nodes and keys, as an auditor would be given it."""
    shutil.rmtree(to, ignore_errors=True)
    shutil.copytree(run / "registry", to / "registry")
    shutil.copy(run / "run.json", to)
    return to


def rows_of(run):
    """Return the rows of a run's ledger."""
    registry = RunFolder(run).registry
    with closing(registry.database):
        return list(registry.rows())


def put_rows(run, rows):
    """Replace a run's ledger with `rows`, numbered afresh. Any table may hold any record."""
    with closing(sqlite3.connect(run / "registry/registry.db")) as database, database:
        for change in ("update", "delete"):
            database.execute(f"DROP TRIGGER IF EXISTS ledger_no_{change}")
        for table in ("checkpoints", "jobs", "amendments", "studies", "statements", "ledger"):
            database.execute(f"DELETE FROM {table}")
        for position, row in enumerate(rows, start=1):
            database.execute("INSERT INTO ledger VALUES (?, ?, ?, ?)", (position, *row[1:4]))
            database.execute("INSERT INTO statements VALUES (?, ?)", (position, row.record))


def rechained(rows, keys=None):
    """Mend the rows' positions and hashes, and with the authority's `keys` their signatures."""
    signer, previous, mended = keys and Authority.load(keys).signer, INITIAL_HASH, []
    for position, row in enumerate(rows, start=1):
        changes = {
            "position": position,
            "previous": previous,
            "record": sha256(row.record.encode()),
        }
        entry = LedgerEntry.model_validate_json(row.entry).model_copy(update=changes)
        signature = Receipt.of(entry, signer).signature.value if signer else row.signature
        previous = entry.digest
        mended.append(
            LedgerRow(position, entry.canonical().decode(), previous, signature, row.record)
        )
    return mended


def with_entry(row, **changes):
    """Return a row with these fields of its entry changed."""
    entry = LedgerEntry.model_validate_json(row.entry).model_copy(update=changes)
    return row._replace(entry=entry.canonical().decode())


def flipped(content, place, bits=1):
    """Return `content` with the given bits of one byte flipped."""
    place %= len(content)
    return content[:place] + bytes([content[place] ^ bits]) + content[place + 1 :]
