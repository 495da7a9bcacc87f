"""What an operator or an auditor does, from the coordinator's machine or from their own."""

import logging
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Self

from coordinator.operator_client import connect, ledger_rows, send_study, study_statuses
from coordinator.planning.lookup import arms_of
from coordinator.registry import ledger
from coordinator.run_folder import RunFolder
from coordinator.server.leases import Leases
from coordinator.server.status import status_of
from protocol.errors import RefusedError, RunError
from protocol.jobs.status import StudyStatus
from protocol.rpc import sponge_v1_pb2 as wire
from protocol.rpc.enrolment import enrol, read_token
from protocol.signing.ledger import LedgerEntry
from protocol.signing.signatures import Signer
from sponge_core.progress import Progress, silent

if TYPE_CHECKING:
    from coordinator.registry.lineage import Checkpoint


_log = logging.getLogger("sponge")


class Operator:
    """`folder` is the coordinator's own, or one that `enroll` made.

    On a simulation's run folder, `status`, `ledger`, `withdraw` and `admit` work too.
    """

    def __init__(self, folder: str | PathLike[str]) -> None:
        self._folder = Path(folder)
        self._run = RunFolder(self._folder)

    @classmethod
    def enroll(cls, folder: str | PathLike[str], token: str) -> Self:
        """`token` is one for an operator or an auditor, or the name of a file that holds it."""
        enrol(Path(folder), read_token(token), ("operator", "auditor"), proxy=None)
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
        from deploy.simulation.engines.fleet import thread_count
        from deploy.study.limits import require_few_enough_jobs, require_fit_for_a_pilot
        from deploy.study.study_file import StudyFile

        file, threads = StudyFile.read(Path(study), seed), thread_count(threads)
        require_fit_for_a_pilot(file)
        require_few_enough_jobs(file)
        with connect(self._folder) as link:
            if (role := link.credentials.identity.role) != "operator":
                raise RefusedError(f"Only an operator can submit, and this is the role {role}.")
            others = {status.name: status.id for status in study_statuses(link, None)}

            from deploy.study.submission import PreparedStudy

            drafts = {arm.study.name: PreparedStudy.of(arm, threads) for arm in file.arms}
            for name, draft in drafts.items():
                if others.get(name, draft.submission.digest) != draft.submission.digest:
                    raise RefusedError(
                        f"A different study is called '{name}' already. Rename this one."
                    )
            for warning in file.warnings:
                _log.warning(warning)
            for draft in (draft for name, draft in drafts.items() if name not in others):
                send_study(link, self._signer(), draft.submission, *draft.genesis(progress))
            return study_statuses(link, file.study.name)[0]

    def status(self, study: str | None = None) -> list[StudyStatus]:
        """Of one study, or of all."""
        if self._run.is_simulation:
            arms = arms_of(self._run.histories(), self._run.history(study))
            return [status_of(arm, Leases(0)) for arm in arms]
        with connect(self._folder) as link:
            return study_statuses(link, study)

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

    def withdraw(
        self, study: str | None, clinic: str, *, engine: str = "flower", progress: Progress = silent
    ) -> StudyStatus:
        """Stop serving all that the clinic shaped, and train the rest again without it.

        Copies that were pulled already cannot be called back. A simulation is trained here and now.
        """
        asked = wire.Steering(study=study or "", action="withdraw", clinic=clinic)
        return self._replan(asked, engine, progress)

    def admit(
        self, study: str | None, ref: str, *, engine: str = "flower", progress: Progress = silent
    ) -> StudyStatus:
        """Overrule a checkpoint's judges. The chain is trained again from it."""
        asked = wire.Steering(study=study or "", action="admit", ref=ref)
        return self._replan(asked, engine, progress)

    def export(
        self, ref: str, out: str | PathLike[str], *, study: str | None = None
    ) -> "Checkpoint":
        from deploy.export.download import download_model

        with connect(self._folder) as link:
            return download_model(link, study, ref, Path(out))

    def ledger(self) -> list[LedgerEntry]:
        """Every entry. Their chain is checked here, and their signatures by `audit verify`."""
        if self._run.is_simulation:
            rows = list(self._run.registry.rows())
        else:
            with connect(self._folder) as link:
                rows = list(ledger_rows(link))
        if broken := ledger.first_broken(rows):
            raise RunError(f"The ledger's chain breaks at entry {broken}.")
        return [LedgerEntry.model_validate_json(row.entry) for row in rows]

    def _replan(self, steering: wire.Steering, engine: str, progress: Progress) -> StudyStatus:
        if not self._run.is_simulation:
            return self._steer(steering)
        from deploy.simulation.launch import steer_simulation

        steer_simulation(self._run, steering, engine, progress)
        return self.status(steering.study)[0]

    def _steer(self, steering: wire.Steering) -> StudyStatus:
        with connect(self._folder) as link:
            link.call("Steer", steering)
            return study_statuses(link, steering.study)[0]

    def _signer(self) -> Signer:
        if self._run.settings_file.exists():
            return self._run.registry.authority().signer
        return Signer.of_folder(self._folder)
