"""Watches and steers a coordinator's studies, from its own machine or from an enrolled one."""

from os import PathLike
from pathlib import Path
from typing import Self

from coordinator.operator_client import connect, ledger_rows, study_statuses
from coordinator.planning.lookup import arms_named_by
from coordinator.registry import ledger
from coordinator.run_folder import RunFolder
from coordinator.server.job_queue import Leases
from coordinator.server.status import status_of
from protocol.errors import RefusedError, RunError
from protocol.jobs.status import StudyStatus
from protocol.rpc.enrolment import enrol, read_token
from protocol.rpc.sponge_v1_pb2 import Steering
from protocol.signing.ledger import LedgerEntry


class StudyOperator:
    """The calls of `sponge.Operator` that need no model, and so no torch."""

    def __init__(self, folder: str | PathLike[str]) -> None:
        self._run = RunFolder(Path(folder))

    @classmethod
    def enroll(cls, folder: str | PathLike[str], token: str) -> Self:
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
