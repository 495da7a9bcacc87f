"""Calls that an operator or an auditor makes to a running coordinator."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from coordinator.identity.local_operator import local_operator_credentials
from coordinator.registry.ledger import LedgerRow
from coordinator.run_folder import RunFolder
from coordinator.server.interceptor import CALLS_A_SECOND
from protocol.checkpoints.manifest import FileRef, Manifest
from protocol.checkpoints.store import FileStore
from protocol.errors import RefusedError
from protocol.jobs.offer import Files
from protocol.jobs.status import StudyStatus
from protocol.rpc import sponge_v1_pb2 as wire
from protocol.rpc.address import NO_PROXY
from protocol.rpc.client import Client, push, with_retries
from protocol.rpc.credentials import Credentials
from protocol.rpc.enrolment import renew_if_due
from protocol.signing.signatures import Release, Signer
from protocol.study.study import Submission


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
