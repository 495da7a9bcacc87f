"""Every study's history, built up from the ledger and checked against it on the way."""

from collections import defaultdict
from dataclasses import dataclass, field

from cryptography import x509
from sqlalchemy import Connection

from coordinator.planning.history import FinishedJob, History, LedgerEvent
from coordinator.registry import ledger
from coordinator.registry.database import Database
from coordinator.registry.ledger import Adoption, AuthorityRecord
from protocol.checkpoints.manifest import Manifest
from protocol.checkpoints.store import FileStore
from protocol.records import Record, sha256
from protocol.signing.ledger import LedgerEntry, Receipt
from protocol.signing.release import Release
from protocol.signing.signatures import Signature, public_key_of
from protocol.study.amendments import Amendment
from protocol.study.study import Submission

REVOKED = ""

_KINDS: dict[str, type[Record]] = {
    "study": Submission,
    "train": FinishedJob,
    "evaluate": FinishedJob,
    "average": Manifest,
    "release": Release,
    "adopt": Adoption,
}
"""Of the records of a study's events. Any other is an amendment."""


@dataclass(frozen=True)
class RegistryState:
    histories: dict[str, History] = field(default_factory=dict)
    """By study id, in the order of submission."""
    authority: str | None = None
    """Its certificate, as PEM."""
    keys: dict[str, str | None] = field(default_factory=dict)
    """The fingerprint of each member's signing key, None if it has shown none, or `REVOKED`."""
    last: ledger.LedgerRow | None = None
    receipt: Receipt | None = None
    """Of the last entry."""


class Replay:
    """It reads only the entries that are new to it, so asking often costs little.

    It finds damage. Signatures are left to nodes and to `audit verify`, who do not trust it.
    """

    def __init__(self, database: Database, files: FileStore) -> None:
        self.database = database
        self.files = files
        self._state = RegistryState()

    def catch_up(self, connection: Connection) -> RegistryState:
        state, source = self._state, self.database.name
        after = state.last.position if state.last else 0
        rows = ledger.rows(connection, after)
        if after and not rows:
            return state
        entries = self._entries(rows, state.last)
        if ledger.count_records(connection, after) != len(rows) or any(
            sha256(row.record.encode()) != entry.record
            for row, entry in zip(rows, entries, strict=True)
        ):
            raise self.database.damaged("its rows are not those that the ledger vouches for")

        histories, authority, keys = dict(state.histories), state.authority, dict(state.keys)
        receipt, key = state.receipt, state.receipt and state.receipt.signature.key
        news: defaultdict[str, list[LedgerEvent]] = defaultdict(list)
        for row, entry in zip(rows, entries, strict=True):
            if entry.event == "authority":
                authority = AuthorityRecord.parse(row.record, source).certificate
                key = public_key_of(x509.load_pem_x509_certificate(authority.encode()))
            receipt = self._receipt(row, key) if key else None
            if entry.event == "enrol":
                keys[str(entry.clinic)] = entry.signer
            elif entry.event == "revoke":
                keys[str(entry.clinic)] = REVOKED
            elif entry.study:
                record = _KINDS.get(entry.event, Amendment).parse(row.record, source)
                if isinstance(record, Submission):
                    genesis = Manifest.parse(self.files.get(entry.checkpoint), source)
                    histories[entry.study] = History.begun(record, genesis, row.hash)
                news[entry.study].append(LedgerEvent(entry, receipt, record))
        for study, happenings in news.items():
            histories[study] = histories[study].after(happenings)
        self._state = RegistryState(histories, authority, keys, rows[-1] if rows else None, receipt)
        return self._state

    def _entries(
        self, rows: list[ledger.LedgerRow], after: ledger.LedgerRow | None
    ) -> list[LedgerEntry]:
        entries = []
        for row in rows:
            try:
                entries.append(ledger.entry_of(row, after))
            except ValueError:
                position = after.position + 1 if after else 1
                raise self._broken_at(position) from None
            after = row
        return entries

    def _receipt(self, row: ledger.LedgerRow, key: str) -> Receipt:
        try:
            signature = Signature(key=key, value=row.signature)
        except ValueError:
            raise self._broken_at(row.position) from None
        return Receipt(position=row.position, hash=row.hash, signature=signature)

    def _broken_at(self, position: int) -> Exception:
        return self.database.damaged(f"the ledger's chain breaks at entry {position}")
