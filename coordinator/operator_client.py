"""Calls that an operator or an auditor makes to a running coordinator."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from coordinator.audit.bundle import write_bundle
from coordinator.audit.verification import Verification
from coordinator.identity.local_operator import local_operator
from coordinator.registry import ledger
from coordinator.run_folder import RunFolder
from coordinator.server.auth import CALLS_A_SECOND
from protocol.checkpoints.manifest import FileRef, Manifest
from protocol.checkpoints.store import FileStore
from protocol.errors import RefusedError
from protocol.jobs.offer import Files
from protocol.jobs.status import StudyStatus
from protocol.rpc import sponge_v1_pb2 as wire
from protocol.rpc.address import NO_PROXY
from protocol.rpc.client import Client, with_retries
from protocol.rpc.credentials import Credentials
from protocol.rpc.enrolment import renew_if_due
from protocol.rpc.transfer import push
from protocol.signing.release import Release
from protocol.signing.signatures import Signer
from protocol.study.study import Submission

if TYPE_CHECKING:
    pass


def send_study(
    link: Client, signer: Signer, submission: Submission, genesis: Manifest, files: Files
) -> None:
    with tempfile.TemporaryDirectory() as folder:
        store = FileStore(Path(folder))
        for content in files:
            with_retries(
                partial(push, link, "", FileRef.of(content), store.path(store.put(content)))
            )
    release = Release.of_study(submission, genesis, signer, link.credentials.identity.name)
    request = wire.StudySubmission(
        submission=submission.canonical(), genesis=genesis.canonical(), release=release.canonical()
    )
    link.call("Submit", request)


def download_bundle(folder: Path, out: Path) -> Verification:
    with connect(folder) as link:

        def fetch(digest: str) -> Iterator[bytes]:
            # Each file is one call, and the coordinator limits their rate.
            time.sleep(1 / CALLS_A_SECOND)
            return (chunk.content for chunk in link.stream("Pull", wire.PullRequest(sha256=digest)))

        return write_bundle(ledger_rows(link), fetch, out)


@contextmanager
def connect(folder: Path) -> Iterator[Client]:
    if (run := RunFolder(folder)).is_simulation:
        raise RefusedError(f"{folder} holds a simulation, and this needs a pilot's coordinator.")
    if run.settings_file.exists():
        with Client(local_operator(run), NO_PROXY) as link:
            yield link
    else:
        with Client(Credentials.load(folder, "study")) as link:
            renew_if_due(link, folder)
            yield link


def ledger_rows(link: Client) -> Iterator[ledger.LedgerRow]:
    for position, row in enumerate(link.stream("Ledger", wire.Empty()), start=1):
        yield ledger.LedgerRow(position, row.entry, row.hash, row.signature, row.record)


def study_statuses(link: Client, study: str | None) -> list[StudyStatus]:
    reply = link.call("Status", wire.StudyQuery(study=study or ""))
    return [StudyStatus.parse(status, "The coordinator's answer") for status in reply.studies]
