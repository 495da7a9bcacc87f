"""Rebuilds each study's history from the ledger, and refuses a ledger that is damaged.

Signatures are left to nodes and to `audit verify`, which do not trust the coordinator's own checks.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence

from cryptography import x509
from sqlalchemy import Connection

from coordinator.planning.events import FinishedJob, LedgerEvent
from coordinator.planning.history import History
from coordinator.planning.inheritance import with_stops
from coordinator.registry import ledger
from coordinator.registry.database import Database
from coordinator.registry.ledger import REVOKED, Adoption, AuthorityRecord, LedgerRow, RegistryState
from protocol.checkpoints.manifest import Manifest
from protocol.checkpoints.store import FileStore
from protocol.records import Record, sha256
from protocol.signing.ledger import LedgerEntry
from protocol.signing.signatures import Release, public_key_of
from protocol.study.study import Amendment, Submission

_CHAIN_BREAKS = "the ledger's chain breaks at entry"
_OTHER_ROWS = "its rows are not those that the ledger vouches for"
_RECORD_TYPES: dict[str, type[Record]] = {
    "study": Submission,
    "train": FinishedJob,
    "evaluate": FinishedJob,
    "average": Manifest,
    "release": Release,
    "adopt": Adoption,
}
"""The record of each event in a study. The record of any other event is an amendment."""


class BrokenLedgerError(Exception):
    """The rows of a ledger do not follow from each other. The message says where."""


def replay(
    state: RegistryState, connection: Connection, database: Database, files: FileStore
) -> RegistryState:
    """Return `state` brought up to date. Only newer entries are read, so repeating is cheap."""
    position = state.last.position if state.last else 0
    if state.last and ledger.hash_at(connection, position) != state.last.hash:
        raise database.damaged("it has lost entries since it was opened")
    rows = ledger.read_rows(connection, position)
    if position and not rows:
        return state
    try:
        updated = state_after(state, rows, files.get, database.name)
    except BrokenLedgerError as error:
        raise database.damaged(str(error)) from None
    if ledger.count_records(connection, position) != len(rows):
        raise database.damaged(_OTHER_ROWS)
    return updated


def state_after(
    state: RegistryState, rows: Sequence[LedgerRow], read: Callable[[str], bytes], source: str
) -> RegistryState:
    """Return `state` with the next rows of the ledger `source`. `read` gives a file by digest."""
    position = state.last.position if state.last else 0
    entries: list[LedgerEntry] = []
    for row, previous in zip(rows, [state.last, *rows], strict=False):
        try:
            entries.append(ledger.linked_entry(row, previous))
        except ValueError:
            raise BrokenLedgerError(f"{_CHAIN_BREAKS} {position + len(entries) + 1}") from None
    if [sha256(row.record.encode()) for row in rows] != [entry.record for entry in entries]:
        raise BrokenLedgerError(_OTHER_ROWS)

    histories, authority, keys = dict(state.histories), state.authority, dict(state.keys)
    receipt = state.receipt
    authority_key = receipt.signature.key if receipt else None
    events: defaultdict[str, list[LedgerEvent]] = defaultdict(list)
    for row, entry in zip(rows, entries, strict=True):
        if entry.event == "authority":
            authority = AuthorityRecord.parse(row.record, source).certificate
            authority_key = public_key_of(x509.load_pem_x509_certificate(authority.encode()))
        try:
            receipt = row.receipt(authority_key) if authority_key else None
        except ValueError:
            raise BrokenLedgerError(f"{_CHAIN_BREAKS} {row.position}") from None
        if entry.event in ("enrol", "revoke"):
            keys[str(entry.clinic)] = entry.signer if entry.event == "enrol" else REVOKED
        elif entry.study:
            record = _RECORD_TYPES.get(entry.event, Amendment).parse(row.record, source)
            if isinstance(record, Submission):
                genesis = Manifest.parse(read(entry.checkpoint), source)
                histories[entry.study] = History.start(record, genesis, row.hash)
            events[entry.study].append(LedgerEvent(entry, receipt, record))
    histories |= {study: histories[study].after(events[study]) for study in events}
    if receipt and entries:
        receipt = receipt.model_copy(update={"time": entries[-1].time})
    return RegistryState(
        with_stops(histories), authority, keys, rows[-1] if rows else None, receipt
    )
