"""Calls that an operator or an auditor makes to a running coordinator."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Self

from coordinator.identity.local_operator import local_operator_credentials
from coordinator.planning.lookup import arms_named_by
from coordinator.registry import ledger
from coordinator.registry.ledger import LedgerRow
from coordinator.run_folder import RunFolder
from coordinator.server.interceptor import CALLS_A_SECOND
from coordinator.server.job_queue import Leases
from coordinator.server.status import status_of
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
        if self._run.is_simulation:
            arms = arms_named_by(self._run.histories(), self._run.history(study))
            return [status_of(arm, Leases(0)) for arm in arms]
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
    return [StudyStatus.parse(status, "The coordinator's answer") for status in reply.studies]


def ledger_rows(client: Client) -> Iterator[LedgerRow]:
    """Download the ledger's rows in order, without verifying them."""
    for position, row in enumerate(client.stub.Ledger(wire.Empty()), start=1):
        yield LedgerRow(position, row.entry, row.hash, row.signature, row.record)


def file_chunks(client: Client, digest: str) -> Iterator[bytes]:
    """Download a file, after a pause that keeps within the coordinator's limit on calls."""
    time.sleep(1 / CALLS_A_SECOND)
    return (chunk.content for chunk in client.stub.Pull(wire.PullRequest(sha256=digest)))
