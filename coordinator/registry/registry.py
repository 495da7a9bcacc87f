"""The registry. Files are stored first, and then their rows and ledger entry in one transaction."""

import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import Connection, select

from coordinator.planning import judging
from coordinator.planning.history import FinishedJob, History
from coordinator.registry import ledger, tables
from coordinator.registry.acceptance import Staged, require_acceptable, require_sound_genesis
from coordinator.registry.authority import AUTHORITY_FILE, Authority
from coordinator.registry.averaging import averaged
from coordinator.registry.database import Database
from coordinator.registry.ledger_writer import LedgerWriter
from coordinator.registry.replay import REVOKED, RegistryState, Replay
from protocol.checkpoints.manifest import FileRef, Manifest
from protocol.checkpoints.store import FileStore
from protocol.errors import RefusedError
from protocol.files import write_atomically
from protocol.jobs.offer import Files, JobOffer
from protocol.jobs.results import Result
from protocol.logs import log_event
from protocol.signing.release import Release, trained_checkpoint
from protocol.study.amendments import Amendment
from protocol.study.sequences import parents_of
from protocol.study.study import Submission

DATABASE_FILE = "registry.db"


class Registry:
    def __init__(self, folder: Path, keys: Path, database_url: str | None = None) -> None:
        """The tables are in `folder` too, unless `database_url` names a PostgreSQL database.

        `keys` is the authority's folder, which is needed only for writing.
        """
        folder.mkdir(parents=True, exist_ok=True)
        self.files = FileStore(folder / "files")
        self.inbox = folder / "inbox"
        """For files that are not accepted yet."""
        self.database = Database(database_url or folder / DATABASE_FILE)
        self._keys = keys
        self._authority: Authority | None = None
        self._replay = Replay(self.database, self.files)
        self._lock = threading.RLock()

    def state(self) -> RegistryState:
        with self._lock, self.database.transaction() as connection:
            return self._replay.catch_up(connection)

    def histories(self) -> dict[str, History]:
        """By study id, in the order of submission."""
        return self.state().histories

    def rows(self) -> Iterator[ledger.LedgerRow]:
        """The ledger as it is stored. It is read in pages, so that no writer waits for long."""
        after = 0
        while True:
            with self.database.transaction() as connection:
                page = ledger.rows(connection, after, limit=200)
            if not page:
                return
            yield from page
            after = page[-1].position

    def is_founded(self) -> bool:
        """Whether an authority has signed or certified anything here, and so cannot be replaced."""
        with self._lock, self.database.transaction() as connection:
            return self._is_founded(connection)

    def authority(self) -> Authority:
        """The one that the ledger names. A ledger that names none is given one."""
        with self._lock:
            if self._authority is None:
                with self.database.transaction(write=True) as connection:
                    authority = self._founded(connection)
                self._authority = authority
            return self._authority

    @contextmanager
    def writing(self) -> Iterator[LedgerWriter]:
        signer = self.authority().signer
        with self._lock, self.database.transaction(write=True) as connection:
            yield LedgerWriter(connection, self._replay.catch_up(connection), signer)

    @contextmanager
    def staging(self, files: Files) -> Iterator[Staged]:
        """Stage files that arrived in memory."""
        self.inbox.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.inbox) as folder:
            staged = {}
            for content in files:
                file = FileRef.of(content)
                staged[file] = Path(folder, file.sha256)
                write_atomically(staged[file], content)
            yield staged

    def submit(
        self, submission: Submission, genesis: Manifest, staged: Staged, release: Release
    ) -> None:
        """`release` is by an operator, or the authority. Doing it again changes nothing."""
        require_sound_genesis(submission, genesis, staged, release)
        if _is_known(submission, self.histories()):
            return
        self._store(genesis, staged)
        with self.writing() as book:
            if not _is_known(submission, book.state.histories):
                _require_first_arm(submission, book.state.histories)
                if release.signer != book.signer.fingerprint:
                    _require_key(book, str(release.approval.by), "operator", release)
                book.study(submission, genesis, release)

    def accept(
        self, offer: JobOffer, result: Result, staged: Staged, release: Release, pulled: int
    ) -> None:
        """Check and record a job's result. A job that is recorded already is left as it is."""
        require_acceptable(offer, result, staged, release, self.files)
        pushed = len(result.canonical()) + sum(file.size for file in staged)
        finished = FinishedJob(job=offer.job, result=result, pulled=pulled, pushed=pushed)
        if not _is_wanted(offer, state := self.state()):
            return
        _has_key(state, offer.job.clinic, release)
        if child := trained_checkpoint(result):
            self._store(child, staged)
        with self.writing() as book:
            # Asked again under the lock: a skip or another push may have come in between.
            if _is_wanted(offer, book.state):
                _require_key(book, offer.job.clinic, "node", release)
                book.job(finished, release)
        self.judge(offer.job.study)

    def amend(self, study: str, decide: Callable[[History], Sequence[Amendment]]) -> None:
        """Record what `decide` makes of the study's history, which cannot change meanwhile."""
        self._amend(study, decide)
        self.judge(study)

    def judge(self, study: str) -> None:
        """Record each verdict for which no judge is awaited, and each average that is then due."""
        while judging.verdicts_due(self.histories()[study]):
            self._amend(study, judging.verdicts_due)
        history = self.histories()[study]
        for sequence in history.averages_due:
            parents = [history.made[one].manifest for one in parents_of(sequence)]
            manifest = averaged(parents, self.files)
            with self.writing() as book:
                if sequence in book.state.histories[study].averages_due:
                    book.average(study, manifest)

    def require_sound_files(self, history: History) -> None:
        """Read every file of every checkpoint once, and refuse the first that is damaged."""
        for digest in sorted(history.files):
            self.files.sound_path(digest)

    def _amend(self, study: str, decide: Callable[[History], Sequence[Amendment]]) -> None:
        with self.writing() as book:
            history = book.state.histories[study]
            for amendment in (amendments := decide(history)):
                book.amendment(study, amendment)
        for amendment in amendments:
            log_event("study_amended", study=history.name, change=str(amendment))

    def _is_founded(self, connection: Connection) -> bool:
        members = connection.scalar(select(tables.members.c.name).limit(1))
        return bool(members or self._replay.catch_up(connection).authority)

    def _founded(self, connection: Connection) -> Authority:
        state, path = self._replay.catch_up(connection), self._keys / AUTHORITY_FILE
        if not (path.exists() or self._is_founded(connection)):
            Authority.new().save(self._keys)
        authority = Authority.load(self._keys)
        if state.authority is None:
            LedgerWriter(connection, state, authority.signer).found(authority.pem)
        elif state.authority != authority.pem:
            raise RefusedError(
                f"{path} is not the authority that signed this ledger. Put that one back."
            )
        return authority

    def _store(self, manifest: Manifest, staged: Staged) -> None:
        for path in staged.values():
            self.files.adopt(path)
        self.files.put(manifest.canonical())


def _has_key(state: RegistryState, name: str, release: Release) -> bool:
    """Whether the member has a signing key on record. It must then be the one of `release`."""
    if (key := state.keys.get(name)) == REVOKED:
        raise RefusedError(f"The signature was refused: '{name}' was revoked.")
    if key and key != release.signer:
        raise RefusedError(
            f"The signature was refused: '{name}' enrolled with another signing key. Put that key "
            "back, or enrol again with a new token."
        )
    return bool(key)


def _require_key(book: LedgerWriter, name: str, role: str, release: Release) -> None:
    # A member that enrolled before Sponge signed shows its key with the first thing that it signs.
    if not _has_key(book.state, name, release):
        book.enrol(name, role, release.signer)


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


def _require_first_arm(submission: Submission, histories: dict[str, History]) -> None:
    firsts = (one.name for one in histories.values() if not one.submission.arm)
    if submission.arm and submission.family not in firsts:
        raise RefusedError(f"This is an arm of '{submission.family}'. Submit that study first.")


def _is_wanted(offer: JobOffer, state: RegistryState) -> bool:
    job, history = offer.job, state.histories[offer.job.study]
    if job.id in history.results:
        return False
    if job.id not in history.ready_by_id(job.clinic):
        raise RefusedError(
            f"The result of clinic '{job.clinic}' was refused: its job was skipped, moved or "
            "withdrawn, and the study has gone on without it."
        )
    return True
