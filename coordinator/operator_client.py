"""Calls that an operator or an auditor makes to a running coordinator."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Self

from coordinator.identity.local_operator import local_operator_credentials
from coordinator.links import LINKS_FILE
from coordinator.planning.history import History
from coordinator.planning.lookup import arms_named_by
from coordinator.registry import ledger
from coordinator.registry.ledger import LedgerRow, RegistryState
from coordinator.registry.replay import BrokenLedgerError, state_after
from coordinator.registry.steering import withdrawal_request
from coordinator.run_folder import RunFolder
from coordinator.server.interceptor import CALLS_A_SECOND
from coordinator.server.leases import Leases
from coordinator.server.status import status_of
from coordinator.withdrawal import Withdrawal, follow_earlier_runs, preview
from protocol.checkpoints.manifest import FileRef, Manifest
from protocol.checkpoints.store import FileStore
from protocol.errors import RefusedError, RunError
from protocol.files import StrPath
from protocol.jobs.offer import Files
from protocol.jobs.status import StudyStatus
from protocol.rpc import sponge_v1_pb2 as wire
from protocol.rpc.client import Client, push, with_retries
from protocol.rpc.credentials import NO_PROXY, Credentials
from protocol.rpc.enrolment import enrol, read_token, renew_if_due
from protocol.rpc.sponge_v1_pb2 import Steering
from protocol.signing.ledger import LedgerEntry
from protocol.signing.signatures import Release, Signer
from protocol.study.study import Submission


class StudyOperator:
    """The calls of `sponge.Operator` that need no model, and so no torch."""

    def __init__(self, folder: StrPath) -> None:
        self._run = RunFolder(Path(folder))

    @classmethod
    def enroll(cls, folder: StrPath, token: str) -> Self:
        """Make a key in `folder`, and enrol with it as an operator or an auditor.

        `token` is the one from `Coordinator.invite`, or the name of a file that holds it.
        """
        enrol(Path(folder), read_token(token), ("operator", "auditor"), proxy=None)
        return cls(folder)

    def status(self, study: str | None = None) -> list[StudyStatus]:
        """Return the progress and open jobs of each arm of `study`, or of every study."""
        if self._run.is_simulation or (self._run.path / LINKS_FILE).exists():
            follow_earlier_runs(self._run)
        if self._run.is_simulation:
            arms = arms_named_by(self._run.histories(), self._run.history(study))
            return [_with_stop(status_of(arm, Leases(0))) for arm in arms]
        with connect(self._run.path) as client:
            return study_statuses(client, study)

    def pause(self, study: str) -> StudyStatus:
        """Stop handing out the study's jobs. Jobs that have started can still finish."""
        return self._steer(Steering(study=study, action="pause"))

    def resume(self, study: str) -> StudyStatus:
        """Hand out the jobs of a paused study again."""
        return self._steer(Steering(study=study, action="resume"))

    def skip(self, study: str, clinic: str, *, job: str | None = None) -> StudyStatus:
        """Go on without the clinic's remaining jobs, or without its ready `job`, for good."""
        if job == "":
            raise RefusedError("--job is empty. Give a job's id, or leave it out to skip them all.")
        return self._steer(Steering(study=study, action="skip", clinic=clinic, job=job or ""))

    def preview_withdrawal(
        self, study: str | None, clinic: str, *, inherited: bool = False
    ) -> Withdrawal:
        """Return what `withdraw` would take with it, in this study and in later ones.

        Nothing is changed. `study` may be None if there is only one.
        """
        request = withdrawal_request(study, clinic, inherited)
        return preview(self._histories(), request, self._run if self._holds_registry else None)

    def ledger(self) -> list[LedgerEntry]:
        """Return the ledger's entries, once their hashes check. `audit_verify` checks the rest."""
        if self._run.is_simulation:
            rows = list(self._run.registry.rows())
        else:
            with connect(self._run.path) as client:
                rows = list(ledger_rows(client))
        if broken := ledger.first_broken(rows):
            raise RunError(f"The ledger's chain breaks at entry {broken}.")
        return [LedgerEntry.model_validate_json(row.entry) for row in rows]

    @property
    def _holds_registry(self) -> bool:
        """Whether the folder holds the registry, and not just a member's key."""
        return self._run.is_simulation or self._run.settings_file.exists()

    def _histories(self) -> list[History]:
        """Return every study's history, from the folder or else from the coordinator's ledger."""
        if self._holds_registry:
            return self._run.histories()
        with connect(self._run.path) as client:

            def read(digest: str) -> bytes:
                return b"".join(file_chunks(client, digest))

            rows, source = list(ledger_rows(client)), "The coordinator's ledger"
            try:
                return list(state_after(RegistryState(), rows, read, source).histories.values())
            except BrokenLedgerError as error:
                raise RunError(f"{source} is damaged: {error}.") from None

    def _steer(self, steering: Steering) -> StudyStatus:
        with connect(self._run.path) as client:
            client.stub.Steer(steering)
            return study_statuses(client, steering.study)[0]


@contextmanager
def connect(folder: Path) -> Iterator[Client]:
    """Connect from the coordinator's own folder, or from an enrolled operator's or auditor's."""
    if (run := RunFolder(folder)).is_simulation:
        raise RefusedError(f"{folder} holds a simulation, and this needs a pilot's coordinator.")
    if run.settings_file.exists():
        with Client(local_operator_credentials(run), NO_PROXY) as client:
            yield client
    else:
        with Client(Credentials.load(folder, "study")) as client:
            renew_if_due(client, folder)
            yield client


def send_study(
    client: Client, signer: Signer, submission: Submission, genesis: Manifest, files: Files
) -> None:
    """Upload the genesis's files, and submit the study with the operator's signature."""
    with tempfile.TemporaryDirectory() as folder:
        store = FileStore(Path(folder))
        for content in files:
            path = store.path(store.put(content))
            with_retries(partial(push, client, "", FileRef.of(content), path))
    release = Release.of_study(submission, genesis, signer, client.credentials.identity.name)
    request = wire.StudySubmission(
        submission=submission.canonical(), genesis=genesis.canonical(), release=release.canonical()
    )
    client.stub.Submit(request)


def study_statuses(client: Client, study: str | None) -> list[StudyStatus]:
    """Return the status of one study and its arms, or of all studies."""
    reply = client.stub.Status(wire.StudyQuery(study=study or ""))
    statuses = (StudyStatus.parse(status, "The coordinator's answer") for status in reply.studies)
    return [_with_stop(status) for status in statuses]


def _with_stop(status: StudyStatus) -> StudyStatus:
    """Give a stopped study its state, which is not sent, since earlier releases do not know it."""
    has_stopped = any(change.is_stop for change in status.changes)
    return status.model_copy(update={"state": "stopped"}) if has_stopped else status


def ledger_rows(client: Client) -> Iterator[LedgerRow]:
    """Download the ledger's rows in order, without verifying them."""
    for position, row in enumerate(client.stub.Ledger(wire.Empty()), start=1):
        yield LedgerRow(position, row.entry, row.hash, row.signature, row.record)


def file_chunks(client: Client, digest: str) -> Iterator[bytes]:
    """Download a file, after a pause that keeps within the coordinator's limit on calls."""
    time.sleep(1 / CALLS_A_SECOND)
    return (chunk.content for chunk in client.stub.Pull(wire.PullRequest(sha256=digest)))
