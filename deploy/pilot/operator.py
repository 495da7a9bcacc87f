"""What an operator or an auditor does, from the coordinator's machine or from their own."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Self

from coordinator.registry import ledger
from coordinator.run_folder import RunFolder
from deploy.pilot.coordinator import local_operator
from deploy.pilot.setup_files import token_from
from protocol.errors import RefusedError, RunError
from protocol.exchange import Files
from protocol.manifest import File, Manifest
from protocol.rpc import sponge_v1_pb2 as wire
from protocol.rpc.address import NO_PROXY
from protocol.rpc.credentials import Credentials
from protocol.rpc.enrolment import enrol, renew_if_due
from protocol.rpc.link import Link, persistently
from protocol.rpc.transfer import push
from protocol.status import StudyStatus
from protocol.store import FileStore
from protocol.study import Submission
from sponge_core.progress import Progress, silent

if TYPE_CHECKING:
    from coordinator.lineage import Checkpoint

_log = logging.getLogger("sponge")


class Operator:
    """`folder` is the coordinator's own, or one that `enroll` made."""

    def __init__(self, folder: str | PathLike[str]) -> None:
        self._folder = Path(folder)

    @classmethod
    def enroll(cls, folder: str | PathLike[str], token: str) -> Self:
        """`token` is one for an operator or an auditor, or the name of a file that holds it."""
        enrol(Path(folder), token_from(token), ("operator", "auditor"), proxy=None)
        return cls(folder)

    def submit(
        self,
        study: str | PathLike[str],
        *,
        seed: int | None = None,
        threads: int | None = None,
        progress: Progress = silent,
    ) -> StudyStatus:
        """Build the study's genesis here, and start the study. Doing it twice does no harm."""
        from deploy.simulation.fleet import thread_count
        from deploy.study_file import StudyFile

        file, threads = StudyFile.read(Path(study), seed), thread_count(threads)
        with self._link() as link:
            if (role := link.credentials.holder.role) != "operator":
                raise RefusedError(f"Only an operator can submit, and this is the role {role}.")
            others = {status.name: status.id for status in _statuses(link, None)}

            from deploy.submission import Draft

            draft, name = Draft.of(file, threads), file.study.name
            if others.get(name, draft.submission.digest) != draft.submission.digest:
                raise RefusedError(
                    f"A different study is called '{name}' already. Rename this one."
                )
            for warning in file.warnings:
                _log.warning(warning)
            if name not in others:
                send_study(link, draft.submission, *draft.genesis(progress))
            return _statuses(link, name)[0]

    def status(self, study: str | None = None) -> list[StudyStatus]:
        """Of one study, or of all."""
        with self._link() as link:
            return _statuses(link, study)

    def pause(self, study: str) -> StudyStatus:
        """No new job is handed out. Those that are taken can still be finished."""
        return self._steer(wire.Steering(study=study, action="pause"))

    def resume(self, study: str) -> StudyStatus:
        return self._steer(wire.Steering(study=study, action="resume"))

    def skip(self, study: str, clinic: str, *, job: str | None = None) -> StudyStatus:
        """Go on without the clinic, or without one of its ready jobs. It cannot be undone."""
        if job == "":
            raise RefusedError("--job is empty. Give a job's id, or leave it out to skip them all.")
        return self._steer(wire.Steering(study=study, action="skip", clinic=clinic, job=job or ""))

    def export(
        self, ref: str, out: str | PathLike[str], *, study: str | None = None
    ) -> "Checkpoint":
        from deploy.pilot.download import download_model

        with self._link() as link:
            return download_model(link, study, ref, Path(out))

    def ledger(self) -> list[ledger.Entry]:
        """Every entry. Their chain is checked here."""
        with self._link() as link:
            stream = enumerate(link.stream("Ledger", wire.Empty()), start=1)
            rows = [ledger.Row(position, row.entry, row.hash) for position, row in stream]
        if broken := ledger.first_broken(rows):
            raise RunError(f"The ledger's chain breaks at entry {broken}.")
        return [ledger.Entry.model_validate_json(row.entry) for row in rows]

    def _steer(self, steering: wire.Steering) -> StudyStatus:
        with self._link() as link:
            link.call("Steer", steering)
            return _statuses(link, steering.study)[0]

    @contextmanager
    def _link(self) -> Iterator[Link]:
        if (run := RunFolder(self._folder)).settings_file.exists():
            with Link(local_operator(run), NO_PROXY) as link:
                yield link
        else:
            with Link(Credentials.load(self._folder, "study")) as link:
                renew_if_due(link, self._folder)
                yield link


def send_study(link: Link, submission: Submission, genesis: Manifest, files: Files) -> None:
    with tempfile.TemporaryDirectory() as folder:
        store = FileStore(Path(folder))
        for content in files:
            persistently(partial(push, link, "", File.of(content), store.path(store.put(content))))
    request = wire.StudySubmission(submission=submission.canonical(), genesis=genesis.canonical())
    link.call("Submit", request)


def _statuses(link: Link, study: str | None) -> list[StudyStatus]:
    reply = link.call("Status", wire.StudyQuery(study=study or ""))
    return [StudyStatus.parse(status, "The coordinator's answer") for status in reply.studies]
