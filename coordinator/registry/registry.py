"""The registry: the one place where studies, results and amendments are checked and recorded.

A result goes one way: `acceptance.py` checks it, its files are stored, and then `ledger.py` appends
its entry in one transaction. `replay.py` reads the ledger back into each study's history.
"""

import os
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from sqlalchemy import Connection, select

from coordinator.planning.events import FinishedJob
from coordinator.planning.history import START_AGAIN, History
from coordinator.planning.inheritance import find_source, inherited_withdrawal, with_stops
from coordinator.planning.judging import judgements_due
from coordinator.registry.acceptance import StagedFiles, require_acceptable, require_sound_genesis
from coordinator.registry.authority import AUTHORITY_FILE, Authority
from coordinator.registry.averaging import store_average
from coordinator.registry.database import MEMBERS, STUDIES, Database
from coordinator.registry.ledger import REVOKED, LedgerRow, LedgerWriter, RegistryState, read_rows
from coordinator.registry.replay import replay
from protocol.checkpoints.manifest import FileRef, Manifest
from protocol.checkpoints.store import FileStore
from protocol.errors import RefusedError
from protocol.files import write_atomically
from protocol.jobs.offer import Files, JobOffer
from protocol.jobs.results import Result, trained_checkpoint
from protocol.logs import log_event
from protocol.signing.signatures import Release
from protocol.study.sequences import parents_of
from protocol.study.study import Amendment, Submission

DATABASE_FILE = "registry.db"
Decision = Callable[[History], Sequence[Amendment]]


class Registry:
    """Checkpoint files in `folder`, and the ledger in SQLite there or at a PostgreSQL URL.

    `keys` is the folder of the certificate authority, which is needed only for writing.
    """

    def __init__(self, folder: Path, keys: Path, database_url: str | None = None) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.files = FileStore(folder / "files")
        self.inbox = folder / "inbox"
        """The folder for files that are not accepted yet."""
        self.database = Database(database_url or folder / DATABASE_FILE)
        self._keys = keys
        self._authority: Authority | None = None
        self._state = RegistryState()
        self._lock = threading.RLock()

    def submit(
        self, submission: Submission, genesis: Manifest, staged: StagedFiles, release: Release
    ) -> None:
        """Check and record a study that an operator or the authority signed, unless it is known."""
        require_sound_genesis(submission, genesis, staged, release)
        _require_sound_inheritance(submission, genesis, state := self.state())
        if _is_recorded(submission, state):
            return
        self._store(genesis, staged)
        with self.writing() as ledger:
            _require_sound_inheritance(submission, genesis, ledger.state)
            if _is_recorded(submission, ledger.state):
                return
            first_arms = (h.name for h in ledger.state.histories.values() if not h.submission.arm)
            if submission.arm and submission.family not in first_arms:
                raise RefusedError(
                    f"This is an arm of '{submission.family}'. Submit that study first."
                )
            if release.signer != ledger.signer.fingerprint:
                _check_or_enrol_key(ledger, str(release.approval.by), "operator", release)
            ledger.record_study(submission, genesis, release)

    def accept(
        self, offer: JobOffer, result: Result, staged: StagedFiles, release: Release, pulled: int
    ) -> None:
        """Check and record a job's result, once. `pulled` is the bytes downloaded for the job."""
        require_acceptable(offer, result, staged, release, self.files)
        pushed = len(result.canonical()) + sum(file.size for file in staged)
        finished = FinishedJob(job=offer.job, result=result, pulled=pulled, pushed=pushed)
        if not _is_wanted(offer, state := self.state()):
            return
        _refuse_another_key(state, offer.job.clinic, release)
        if child := trained_checkpoint(result):
            self._store(child, staged)
        with self.writing() as ledger:
            # Checked again under the lock: a skip or another push may have come in between.
            if _is_wanted(offer, ledger.state):
                _check_or_enrol_key(ledger, offer.job.clinic, "node", release)
                ledger.record_job(finished, release)
        self.judge_and_average(offer.job.study)

    def amend(self, study: str, decide: Decision) -> None:
        """Record the amendments that `decide` returns. The history cannot change meanwhile."""
        self._record_amendments(study, decide)
        self.judge_and_average(study)

    def stop(self, study: str, cause: str) -> None:
        """Stop a study that descends from a withdrawn checkpoint, and record why, once.

        A copy of a run that is read-only, or lacks the authority's key, stops it in memory only.
        """
        if (self._keys / AUTHORITY_FILE).exists() and os.access(self.files.folder, os.W_OK):
            stop = [Amendment.stop(cause)]
            self._record_amendments(
                study, lambda h: [] if any(a.is_stop for a in h.amendments) else stop
            )
            return
        with self._lock:
            histories = self.histories()
            stopped = histories | {study: histories[study].stopped_because(cause)}
            self._state = replace(self._state, histories=with_stops(stopped))

    def judge_and_average(self, study: str) -> None:
        """Record each judgement that awaits no judge, and then each average that is due."""
        while judgements_due(self.histories()[study]):
            self._record_amendments(study, judgements_due)
        history = self.histories()[study]
        for sequence in history.averages_due:
            parents = [history.stored[parent].manifest for parent in parents_of(sequence)]
            manifest = store_average(parents, self.files)
            with self.writing() as ledger:
                if sequence in ledger.state.histories[study].averages_due:
                    ledger.record_average(study, manifest)

    def state(self) -> RegistryState:
        """Return all that the ledger says now."""
        with self._lock, self.database.transaction() as connection:
            return self._catch_up(connection)

    def histories(self) -> dict[str, History]:
        """Return each study's history by study id, in the order of submission."""
        return self.state().histories

    def has_inheriting_study(self) -> bool:
        """Return whether any study starts from a model, without replaying the whole ledger."""
        with self.database.transaction() as connection:
            stored = connection.scalars(select(STUDIES.c.submission)).all()
        return any(Submission.parse(s, self.database.name).study.genesis.model for s in stored)

    def rows(self) -> Iterator[LedgerRow]:
        """Yield the ledger as it is stored. It is read in pages, so no writer waits for long."""
        position = 0
        while True:
            with self.database.transaction() as connection:
                page = read_rows(connection, position, limit=200)
            if not page:
                return
            yield from page
            position = page[-1].position

    def is_founded(self) -> bool:
        """Return whether an authority has signed or certified anything, and so must be kept."""
        with self._lock, self.database.transaction() as connection:
            return self._is_founded(connection)

    def authority(self) -> Authority:
        """Return the certificate authority that the ledger names, creating one if it names none."""
        with self._lock:
            if self._authority is None:
                self._authority = self._load_or_create_authority()
            return self._authority

    @contextmanager
    def writing(self) -> Iterator[LedgerWriter]:
        """Open a transaction in which to append to the ledger, with all other writers kept out."""
        signer = self.authority().signer
        with self._lock, self.database.transaction(write=True) as connection:
            yield LedgerWriter(connection, self._catch_up(connection), signer)

    @contextmanager
    def staging(self, files: Files) -> Iterator[StagedFiles]:
        """Write files that arrived in memory to a temporary folder, for `submit` or `accept`."""
        self.inbox.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.inbox) as folder:
            staged = {}
            for content in files:
                file = FileRef.of(content)
                staged[file] = Path(folder, file.sha256)
                write_atomically(staged[file], content)
            yield staged

    def require_sound_files(self, history: History) -> None:
        """Read every file of every checkpoint once, and refuse the first that is damaged."""
        for digest in sorted(history.files):
            self.files.verified_path(digest)

    def _catch_up(self, connection: Connection) -> RegistryState:
        self._state = replay(self._state, connection, self.database, self.files)
        return self._state

    def _record_amendments(self, study: str, decide: Decision) -> None:
        with self.writing() as ledger:
            history = ledger.state.histories[study]
            amendments = decide(history)
            for amendment in amendments:
                ledger.record_amendment(study, amendment)
        for amendment in amendments:
            log_event("study_amended", study=history.name, change=str(amendment))

    def _is_founded(self, connection: Connection) -> bool:
        any_member = connection.scalar(select(MEMBERS.c.name).limit(1))
        return bool(any_member or self._catch_up(connection).authority)

    def _load_or_create_authority(self) -> Authority:
        with self.database.transaction(write=True) as connection:
            state, path = self._catch_up(connection), self._keys / AUTHORITY_FILE
            if not (path.exists() or self._is_founded(connection)):
                Authority.new().save(self._keys)
            authority = Authority.load(self._keys)
            if state.authority is None:
                LedgerWriter(connection, state, authority.signer).record_authority(authority.pem)
            elif state.authority != authority.pem:
                raise RefusedError(
                    f"{path} is not the authority that signed this ledger. Put that one back."
                )
        return authority

    def _store(self, manifest: Manifest, staged: StagedFiles) -> None:
        for path in staged.values():
            self.files.adopt(path)
        self.files.put(manifest.canonical())


def _refuse_another_key(state: RegistryState, name: str, release: Release) -> None:
    """Refuse a release if the member is revoked, or has another signing key on record."""
    if (key := state.keys.get(name)) == REVOKED:
        raise RefusedError(f"The signature was refused: '{name}' was revoked.")
    if key and key != release.signer:
        raise RefusedError(
            f"The signature was refused: '{name}' enrolled with another signing key. Put that key "
            "back, or enrol again with a new token."
        )


def _check_or_enrol_key(ledger: LedgerWriter, name: str, role: str, release: Release) -> None:
    """Check a release's key, or record it for a member that enrolled before Sponge signed."""
    _refuse_another_key(ledger.state, name, release)
    if not ledger.state.keys.get(name):
        ledger.record_enrolment(name, role, release.signer)


def _require_sound_inheritance(
    submission: Submission, genesis: Manifest, state: RegistryState
) -> None:
    """Refuse a genesis that the ledger shows to be withdrawn, or to hide one of its clinics."""
    refused, histories = (
        f"The study '{submission.study.name}' was refused",
        state.histories.values(),
    )
    if cause := inherited_withdrawal(histories, genesis.inherits):
        raise RefusedError(f"{refused}: {cause}. {START_AGAIN}")
    source = genesis.inherits and find_source(histories, genesis.inherits.checkpoint)
    if genesis.inherits and source and not genesis.inherits.describes(source.checkpoint):
        raise RefusedError(
            f"{refused}: its genesis does not name the clinics that shaped {source}."
        )


def _is_recorded(submission: Submission, state: RegistryState) -> bool:
    """Return whether the ledger has this very study. Refuse if another study has its name."""
    if submission.digest in state.histories:
        return True
    for other in state.histories.values():
        if other.submission.study.slug.casefold() == submission.study.slug.casefold():
            raise RefusedError(
                f"There is a different study called '{other.name}' already. Give this one another "
                "name."
            )
    return False


def _is_wanted(offer: JobOffer, state: RegistryState) -> bool:
    """Return whether the job still lacks its result. Refuse if the plan no longer has the job."""
    job, history = offer.job, state.histories[offer.job.study]
    if job.id in history.results:
        return False
    history.require_not_stopped()
    if job.id not in history.ready_by_id(job.clinic):
        raise RefusedError(
            f"The result of clinic '{job.clinic}' was refused: its job was skipped, moved or "
            "withdrawn, and the study has gone on without it."
        )
    return True
