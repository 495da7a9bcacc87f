"""The registry. Files are stored first, and then their rows and ledger entry in one transaction."""

import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import Connection, insert

from coordinator.acceptance import Staged, require_acceptable, require_sound_genesis
from coordinator.registry import ledger, tables
from coordinator.registry.database import Database
from coordinator.registry.history import FinishedJob, History
from coordinator.registry.replay import Replay
from protocol.amendments import Amendment
from protocol.errors import RefusedError
from protocol.exchange import Files, Offer
from protocol.manifest import File, Manifest
from protocol.results import Result, Training
from protocol.store import FileStore
from protocol.study import Submission

DATABASE_FILE = "registry.db"


class Registry:
    def __init__(self, folder: Path, database_url: str | None = None) -> None:
        """The tables are in `folder` too, unless `database_url` names a PostgreSQL database."""
        folder.mkdir(parents=True, exist_ok=True)
        self.files = FileStore(folder / "files")
        self.inbox = folder / "inbox"
        """For files that are not accepted yet."""
        self.database = Database(database_url or folder / DATABASE_FILE)
        self._replay = Replay(self.database, self.files)
        self._lock = threading.Lock()

    def histories(self) -> dict[str, History]:
        """By study id, in the order of submission."""
        with self._lock, self.database.transaction() as connection:
            return self._replay.catch_up(connection)

    @contextmanager
    def staging(self, files: Files) -> Iterator[Staged]:
        """Stage files that arrived in memory."""
        self.inbox.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.inbox) as folder:
            store = FileStore(Path(folder))
            yield {File.of(content): store.path(store.put(content)) for content in files}

    def submit(self, submission: Submission, genesis: Manifest, staged: Staged) -> None:
        """Submitting the same study again changes nothing."""
        require_sound_genesis(submission, genesis, staged)
        if _is_known(submission, self.histories()):
            return
        self._store(genesis, staged)
        study = submission.digest
        with self._writing() as (connection, histories):
            if _is_known(submission, histories):
                return
            position = ledger.append(connection, "study", study, None, genesis.id, submission)
            stored = submission.canonical().decode()
            connection.execute(
                insert(tables.studies).values(id=study, submission=stored, position=position)
            )
            _add_checkpoint(connection, study, genesis, position)

    def accept(self, offer: Offer, result: Result, staged: Staged, pulled: int) -> None:
        """Check and record a job's result. A job that is recorded already is left as it is."""
        require_acceptable(offer, result, staged, self.files)
        job = offer.job
        child = result.outcome.manifest if isinstance(result.outcome, Training) else None
        pushed = len(result.canonical()) + sum(file.size for file in staged)
        finished = FinishedJob(job=job, result=result, pulled=pulled, pushed=pushed)
        if not _is_wanted(offer, self.histories()):
            return
        if child:
            self._store(child, staged)
        with self._writing() as (connection, histories):
            # Asked again under the lock: a skip or another push may have come in between.
            if not _is_wanted(offer, histories):
                return
            subject = child.id if child else job.parent
            position = ledger.append(connection, job.kind, job.study, job.clinic, subject, finished)
            row = {"id": job.id, "study": job.study, "record": finished.canonical().decode()}
            connection.execute(insert(tables.jobs).values(**row, position=position))
            if child:
                _add_checkpoint(connection, job.study, child, position)

    def amend(self, study: str, decide: Callable[[History], Amendment | None]) -> Amendment | None:
        """Record what `decide` makes of the study's history, which cannot change meanwhile."""
        with self._writing() as (connection, histories):
            history = histories[study]
            if amendment := decide(history):
                subject = amendment.job.parent if amendment.job else history.latest.id
                position = ledger.append(
                    connection, amendment.action, study, amendment.clinic, subject, amendment
                )
                row = {"study": study, "record": amendment.canonical().decode()}
                connection.execute(insert(tables.amendments).values(**row, position=position))
            return amendment

    def require_sound_files(self, history: History) -> None:
        """Read every file of every checkpoint once, and refuse the first that is damaged."""
        for digest in sorted(history.files):
            self.files.sound_path(digest)

    @contextmanager
    def _writing(self) -> Iterator[tuple[Connection, dict[str, History]]]:
        with self._lock, self.database.transaction(write=True) as connection:
            yield connection, self._replay.catch_up(connection)

    def _store(self, manifest: Manifest, staged: Staged) -> None:
        for path in staged.values():
            self.files.adopt(path)
        self.files.put(manifest.canonical())


def _is_known(submission: Submission, histories: dict[str, History]) -> bool:
    if submission.digest in histories:
        return True
    for other in histories.values():
        if other.submission.study.slug.casefold() == submission.study.slug.casefold():
            raise RefusedError(
                f"There is a different study called '{other.name}' already. Give this one another "
                "name."
            )
    return False


def _is_wanted(offer: Offer, histories: dict[str, History]) -> bool:
    job, history = offer.job, histories[offer.job.study]
    if job.id in history.results:
        return False
    if job.id not in history.ready_by_id(job.clinic):
        raise RefusedError(
            f"The result of clinic '{job.clinic}' was refused: its job was skipped or moved, and "
            "the study has gone on without it."
        )
    return True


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
