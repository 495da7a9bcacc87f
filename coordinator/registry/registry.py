"""The registry. Files are stored first, and then their rows and ledger entry in one transaction."""

from pathlib import Path

from sqlalchemy import Connection, insert, select

from coordinator.acceptance import require_acceptable
from coordinator.registry import ledger, tables
from coordinator.registry.database import Database
from coordinator.registry.history import FinishedJob, History
from protocol.exchange import Files, Offer
from protocol.manifest import Manifest
from protocol.records import sha256
from protocol.results import Result, Training
from protocol.store import FileStore
from protocol.study import Submission


class Registry:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.files = FileStore(folder / "files")
        self.database = Database(folder / "registry.db")

    def submit(self, submission: Submission, genesis: Manifest, files: Files) -> None:
        for content in (*files, genesis.canonical()):
            self.files.put(content)
        study = submission.digest
        with self.database.transaction(write=True) as connection:
            position = ledger.append(connection, "study", study, None, genesis.id, submission)
            stored = submission.canonical().decode()
            connection.execute(
                insert(tables.studies).values(id=study, submission=stored, position=position)
            )
            _add_checkpoint(connection, study, genesis, position)

    def accept(self, offer: Offer, result: Result, files: Files, pulled: int) -> None:
        """Check and record a job's result. A job that is recorded already is left as it is."""
        require_acceptable(offer, result, files, self.files.get)
        job = offer.job
        child = result.outcome.manifest if isinstance(result.outcome, Training) else None
        pushed = len(result.canonical()) + sum(map(len, files))
        finished = FinishedJob(job=job, result=result, pulled=pulled, pushed=pushed)
        for content in (*files, child.canonical()) if child else ():
            self.files.put(content)
        with self.database.transaction(write=True) as connection:
            if connection.scalar(select(tables.jobs.c.id).where(tables.jobs.c.id == job.id)):
                return
            subject = child.id if child else job.parent
            position = ledger.append(connection, job.kind, job.study, job.clinic, subject, finished)
            record = finished.canonical().decode()
            connection.execute(
                insert(tables.jobs).values(
                    id=job.id, study=job.study, record=record, position=position
                )
            )
            if child:
                _add_checkpoint(connection, job.study, child, position)

    def history(self) -> History | None:
        """The study and its finished jobs, checked against the ledger. None before any study."""
        with self.database.transaction() as connection:
            rows = ledger.rows(connection)
            columns = (tables.studies.c.submission, tables.jobs.c.record)
            stored = [
                row for c in columns for row in connection.execute(select(c.table.c.position, c))
            ]
        if broken := ledger.first_broken(rows):
            raise self.database.damaged(f"the ledger's chain breaks at entry {broken}")
        entries = [ledger.Entry.model_validate_json(row.entry) for row in rows]
        records = {row[0]: row[1] for row in stored}
        digests = {position: sha256(record.encode()) for position, record in records.items()}
        if digests != {entry.position: entry.record for entry in entries}:
            raise self.database.damaged("its rows are not those that the ledger vouches for")
        if not entries:
            return None
        first, source = entries[0], self.database.path
        jobs = tuple(FinishedJob.parse(records[entry.position], source) for entry in entries[1:])
        ids = [first.checkpoint, *(finished.result.job for finished in jobs)]
        return History(
            submission=Submission.parse(records[first.position], source),
            genesis=Manifest.parse(self.files.get(first.checkpoint), source),
            jobs=jobs,
            times={name: entry.time for name, entry in zip(ids, entries, strict=True)},
            ledger_hash=rows[-1].hash,
        )

    def require_sound_files(self, history: History) -> None:
        """Read every file of every checkpoint once, and refuse the first that is damaged."""
        manifests = history.checkpoints.values()
        digests = [d for one in manifests for d in (one.id, *(file.sha256 for file in one.files))]
        for digest in dict.fromkeys(digests):
            self.files.get(digest)


def _add_checkpoint(connection: Connection, study: str, manifest: Manifest, position: int) -> None:
    connection.execute(
        insert(tables.checkpoints).values(
            study=study,
            sequence="/".join(manifest.sequence),
            id=manifest.id,
            weights=manifest.weights,
            position=position,
        )
    )
