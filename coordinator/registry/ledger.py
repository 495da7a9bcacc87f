"""Writes and reads the ledger: the append-only list of all that has happened at a coordinator.

Each entry is signed by the certificate authority, and holds the hash of the entry before it and the
digest of its *record*, which is what the event stores: a study, a finished job, an amendment.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from sqlalchemy import Connection, Table, func, insert, select

from coordinator.planning.events import FinishedJob
from coordinator.planning.history import History
from coordinator.registry.database import AMENDMENTS, CHECKPOINTS, JOBS, LEDGER, STATEMENTS, STUDIES
from protocol.checkpoints.manifest import Manifest
from protocol.jobs.results import trained_checkpoint
from protocol.records import Digest, Record, sha256
from protocol.signing.ledger import INITIAL_HASH, Event, LedgerEntry, Receipt
from protocol.signing.signatures import Release, Signature, Signer
from protocol.study.study import Amendment, Submission

REVOKED = ""  # Stands in `RegistryState.keys` for the key of a revoked member.
LONGEST_RECORD = 16 * 2**20
_RECORD_COLUMNS = (STUDIES.c.submission, JOBS.c.record, AMENDMENTS.c.record, STATEMENTS.c.record)


class AuthorityRecord(Record):
    """The PEM certificate of the authority that signs this entry and all after it."""

    format_version: Literal[1] = 1
    certificate: str


class Membership(Record):
    """The member that an entry enrols or revokes."""

    format_version: Literal[1] = 1
    name: str
    role: str


class Adoption(Record):
    """A checkpoint from before Sponge signed, for which the coordinator alone vouches."""

    format_version: Literal[1] = 1
    checkpoint: Digest


class LedgerRow(NamedTuple):
    """An entry and its record as stored, unchecked. An entry of version 1 has no signature."""

    position: int
    entry: str
    hash: str
    signature: str
    record: str

    def receipt(self, authority_key: str) -> Receipt:
        """Return the row's receipt, unverified. Raise `ValueError` for a malformed signature."""
        signature = Signature(key=authority_key, value=self.signature)
        return Receipt(position=self.position, hash=self.hash, signature=signature)


@dataclass(frozen=True)
class RegistryState:
    """All that the ledger says, up to its entry `last`."""

    histories: dict[str, History] = field(default_factory=dict)
    authority: str | None = None
    """The authority's certificate, as PEM."""
    keys: dict[str, str | None] = field(default_factory=dict)
    """The fingerprint of each member's signing key, None if it has shown none, or `REVOKED`."""
    last: LedgerRow | None = None
    receipt: Receipt | None = None


class LedgerWriter:
    """Appends events in one transaction, unchecked. `state` is as the transaction found it."""

    def __init__(self, connection: Connection, state: RegistryState, signer: Signer) -> None:
        self.connection = connection
        self.state = state
        self.signer = signer
        self._position = state.last.position if state.last else 0
        self._hash = state.last.hash if state.last else INITIAL_HASH

    def record_authority(self, certificate: str) -> None:
        """Name the authority, which then vouches for each checkpoint that was stored unsigned."""
        self._append("authority", AuthorityRecord(certificate=certificate))
        for study, history in self.state.histories.items():
            for manifest, checkpoint, _ in history.stored.values():
                adoption = Adoption(checkpoint=checkpoint)
                self._append("adopt", adoption, study, manifest.clinic, checkpoint)

    def record_enrolment(self, name: str, role: str, key: str | None) -> None:
        """Record a member's enrolment, with the fingerprint of its signing key if it has one."""
        self._append("enrol", Membership(name=name, role=role), clinic=name, signer=key)

    def record_revocation(self, name: str, role: str) -> None:
        """Record that a member is shut out."""
        self._append("revoke", Membership(name=name, role=role), clinic=name)

    def record_study(self, submission: Submission, genesis: Manifest, release: Release) -> None:
        """Record a study and its genesis, and then the operator's release of them."""
        subject = (submission.digest, None, genesis.id, release.signer)
        self._append("study", submission, *subject)
        self._insert_checkpoint(submission.digest, genesis)
        self._append("release", release, *subject)

    def record_job(self, finished: FinishedJob, release: Release) -> None:
        """Record a finished job and any checkpoint from it, and then the clinic's release."""
        job, child = finished.job, trained_checkpoint(finished.result)
        subject = (job.study, job.clinic, child.id if child else job.parent, release.signer)
        self._append(job.kind, finished, *subject)
        if child:
            self._insert_checkpoint(job.study, child)
        self._append("release", release, *subject)

    def record_average(self, study: str, manifest: Manifest) -> None:
        """Record an averaged checkpoint, and then the coordinator's own release of it."""
        subject = (study, None, manifest.id, self.signer.fingerprint)
        self._append("average", manifest, *subject)
        self._insert_checkpoint(study, manifest)
        self._append("release", Release.of_average(manifest, self.signer), *subject)

    def record_amendment(self, study: str, amendment: Amendment) -> None:
        """Record an amendment under the checkpoint that it concerns, or else under the latest."""
        history = self.state.histories[study]
        if amendment.sequence:
            checkpoint = history.stored[amendment.sequence].id
        else:
            checkpoint = amendment.job.parent if amendment.job else history.latest.id
        self._append(amendment.action, amendment, study, amendment.clinic, checkpoint)

    def _append(
        self,
        event: Event,
        record: Record,
        study: str = "",
        clinic: str | None = None,
        checkpoint: str = "",
        signer: str | None = None,
    ) -> None:
        """Sign and insert the next entry, and put its record in the table for its kind."""
        entry = LedgerEntry(
            position=self._position + 1,
            previous=self._hash,
            time=datetime.now(UTC),
            event=event,
            study=study,
            clinic=clinic,
            checkpoint=checkpoint,
            record=record.digest,
            signer=signer,
        )
        receipt = Receipt.of(entry, self.signer)
        self._position, self._hash = receipt.position, receipt.hash
        entry_text, record_text = entry.canonical().decode(), record.canonical().decode()
        self._insert(LEDGER, entry=entry_text, hash=receipt.hash, signature=receipt.signature.value)
        if isinstance(record, Submission):
            self._insert(STUDIES, id=study, submission=record_text)
        elif isinstance(record, FinishedJob):
            self._insert(JOBS, id=record.job.id, study=study, record=record_text)
        elif isinstance(record, Amendment):
            self._insert(AMENDMENTS, study=study, record=record_text)
        else:
            self._insert(STATEMENTS, record=record_text)

    def _insert_checkpoint(self, study: str, manifest: Manifest) -> None:
        key = {"study": study, "sequence": "/".join(manifest.sequence)}
        self._insert(CHECKPOINTS, **key, id=manifest.id, weights=manifest.weights)

    def _insert(self, table: Table, **values: str) -> None:
        self.connection.execute(insert(table), {**values, "position": self._position})


def read_rows(connection: Connection, after: int = 0, limit: int | None = None) -> list[LedgerRow]:
    """Return the entries past the position `after`, each with its record."""
    position, signature = LEDGER.c.position, func.coalesce(LEDGER.c.signature, "")
    record = func.coalesce(*_RECORD_COLUMNS, "")
    query = select(position, LEDGER.c.entry, LEDGER.c.hash, signature, record).select_from(LEDGER)
    for column in _RECORD_COLUMNS:
        query = query.outerjoin(column.table, column.table.c.position == position)
    query = query.where(position > after).order_by(position).limit(limit)
    return [LedgerRow(*row) for row in connection.execute(query)]


def hash_at(connection: Connection, position: int) -> str | None:
    """Return the hash of the entry at `position`, or None if there is no such entry."""
    found: str | None = connection.scalar(select(LEDGER.c.hash).filter_by(position=position))
    return found


def count_records(connection: Connection, after: int = 0) -> int:
    """Count the records past the position `after`. A sound ledger has one for each entry."""
    counts = (select(func.count()).where(c.table.c.position > after) for c in _RECORD_COLUMNS)
    return sum(connection.scalar(count) or 0 for count in counts)


def linked_entry(row: LedgerRow, previous: LedgerRow | None) -> LedgerEntry:
    """Parse a row's entry. Raise `ValueError` with the cause unless it follows `previous`."""
    try:
        entry = LedgerEntry.model_validate_json(row.entry)
    except ValueError:
        raise ValueError("it cannot be read") from None
    position = previous.position + 1 if previous else 1
    if (row.position, entry.position) != (position, position):
        raise ValueError("it is missing, or another stands in its place")
    if row.hash != sha256(row.entry.encode()):
        raise ValueError("its text does not have its hash")
    if entry.previous != (previous.hash if previous else INITIAL_HASH):
        raise ValueError("it does not name the hash of the entry before it")
    return entry


def first_broken(rows: Iterable[LedgerRow]) -> int | None:
    """Return the first position at which a whole ledger's hash chain breaks, or None."""
    previous = None
    for position, row in enumerate(rows, start=1):
        try:
            linked_entry(row, previous)
        except ValueError:
            return position
        previous = row
    return None
