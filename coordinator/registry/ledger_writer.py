"""Writing the ledger: each event's entry and its rows, within one transaction."""

from datetime import UTC, datetime

from sqlalchemy import Connection, Table, insert

from coordinator.planning.history import FinishedJob
from coordinator.registry import tables
from coordinator.registry.ledger import Adoption, AuthorityRecord, Membership
from coordinator.registry.replay import RegistryState
from protocol.checkpoints.manifest import Manifest
from protocol.records import Record
from protocol.signing.ledger import INITIAL_HASH, Event, LedgerEntry, Receipt
from protocol.signing.release import Release, trained_checkpoint
from protocol.signing.signatures import Signer
from protocol.study.amendments import Amendment
from protocol.study.study import Submission


class LedgerWriter:
    """It checks nothing. `state` is as the transaction found it."""

    def __init__(self, connection: Connection, state: RegistryState, signer: Signer) -> None:
        self.connection = connection
        self.state = state
        self.signer = signer
        self._position = state.last.position if state.last else 0
        self._hash = state.last.hash if state.last else INITIAL_HASH

    def found(self, certificate: str) -> None:
        """Name the authority, and adopt any checkpoints that an earlier Sponge stored unsigned."""
        self._state("authority", AuthorityRecord(certificate=certificate))
        for study, history in self.state.histories.items():
            for made in history.made.values():
                adoption = Adoption(checkpoint=made.id)
                self._state("adopt", adoption, study, made.manifest.clinic, made.id)

    def enrol(self, name: str, role: str, key: str | None) -> None:
        """`key` is the fingerprint of the member's signing key, if it has one."""
        self._state("enrol", Membership(name=name, role=role), clinic=name, signer=key)

    def revoke(self, name: str, role: str) -> None:
        self._state("revoke", Membership(name=name, role=role), clinic=name)

    def study(self, submission: Submission, genesis: Manifest, release: Release) -> None:
        study, stored = submission.digest, submission.canonical().decode()
        self._append("study", submission, study, None, genesis.id, release.signer)
        self._insert(tables.studies, id=study, submission=stored)
        self._checkpoint(study, genesis)
        self._state("release", release, study, None, genesis.id, release.signer)

    def job(self, finished: FinishedJob, release: Release) -> None:
        job, child = finished.job, trained_checkpoint(finished.result)
        about = (job.study, job.clinic, child.id if child else job.parent, release.signer)
        self._append(job.kind, finished, *about)
        self._insert(tables.jobs, id=job.id, study=job.study, record=finished.canonical().decode())
        if child:
            self._checkpoint(job.study, child)
        self._state("release", release, *about)

    def average(self, study: str, manifest: Manifest) -> None:
        about = (study, None, manifest.id, self.signer.fingerprint)
        self._state("average", manifest, *about)
        self._checkpoint(study, manifest)
        self._state("release", Release.of_average(manifest, self.signer), *about)

    def amendment(self, study: str, amendment: Amendment) -> None:
        history = self.state.histories[study]
        if amendment.sequence:
            subject = history.made[amendment.sequence].id
        else:
            subject = amendment.job.parent if amendment.job else history.latest.id
        self._append(amendment.action, amendment, study, amendment.clinic, subject, None)
        self._insert(tables.amendments, study=study, record=amendment.canonical().decode())

    def _state(
        self,
        event: Event,
        record: Record,
        study: str = "",
        clinic: str | None = None,
        checkpoint: str = "",
        signer: str | None = None,
    ) -> None:
        self._append(event, record, study, clinic, checkpoint, signer)
        self._insert(tables.statements, record=record.canonical().decode())

    def _checkpoint(self, study: str, manifest: Manifest) -> None:
        named = {"sequence": "/".join(manifest.sequence), "id": manifest.id}
        self._insert(tables.checkpoints, study=study, weights=manifest.weights, **named)

    def _append(
        self,
        event: Event,
        record: Record,
        study: str,
        clinic: str | None,
        checkpoint: str,
        signer: str | None,
    ) -> None:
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
        stored = {"entry": entry.canonical().decode(), "signature": receipt.signature.value}
        self._insert(tables.ledger, hash=receipt.hash, **stored)

    def _insert(self, table: Table, **values: str) -> None:
        self.connection.execute(insert(table), {**values, "position": self._position})
