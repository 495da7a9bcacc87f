"""The `Operator` class: what a study's operator or auditor does, from Python."""

import logging
from pathlib import Path

from coordinator.links import add_links, link_both_ways
from coordinator.operator_client import StudyOperator, connect, send_study, study_statuses
from coordinator.origins import Origins
from coordinator.registry.lineage import Checkpoint
from coordinator.registry.steering import withdrawal_request
from coordinator.withdrawal import follow_earlier_runs, stop_later_runs
from protocol.errors import RefusedError
from protocol.files import StrPath
from protocol.jobs.status import StudyStatus
from protocol.rpc.sponge_v1_pb2 import Steering
from protocol.signing.signatures import Signer
from sponge_core.progress import Progress, silent


# The methods import what they need late, so that `sponge study status` starts quickly.
class Operator(StudyOperator):
    """Submits, watches and steers studies, with a method for each `sponge study` command.

    `folder` is the coordinator's own, or one that `enroll` made. On a simulation's run folder,
    `status`, `ledger`, `withdraw` and `admit` work too. Calls that steer return the study's status.
    """

    def submit(
        self,
        study: StrPath,
        *,
        seed: int | None = None,
        threads: int | None = None,
        progress: Progress = silent,
    ) -> StudyStatus:
        """Build the genesis of the study file `study` on this machine, and start the study.

        Submitting it twice does no harm. `seed` replaces the file's seeds, and `threads` is for
        each job: by default the number of cores, up to 4.
        """
        from deploy.study.study_file import StudyFile
        from deploy.study.submission import PreparedStudy, thread_count

        file = StudyFile.read(Path(study), seed)
        threads = thread_count(threads)
        file.require_fit_for_a_pilot()
        file.require_few_enough_jobs()
        with connect(self._run.path) as client:
            if (role := client.credentials.identity.role) != "operator":
                raise RefusedError(f"Only an operator can submit, and this is the role {role}.")
            earlier = file.earlier
            origins = earlier.origins(self._run.path, self._histories()) if earlier else Origins()
            submitted = {status.name: status.id for status in study_statuses(client, None)}
            arms = [PreparedStudy.of(arm, threads) for arm in file.arms]
            for arm in arms:
                if arm.name in submitted and submitted[arm.name] != arm.submission.digest:
                    raise RefusedError(
                        f"A different study is called '{arm.name}' already. Rename this one."
                    )
            for warning in file.warnings(origins):
                logging.getLogger("sponge").warning(warning)
            if self._holds_registry:
                link_both_ways(self._run.path, origins.folders)
            for arm in arms:
                if arm.name not in submitted:
                    send_study(client, self._signer(), arm.submission, *arm.genesis(progress))
            return study_statuses(client, file.study.name)[0]

    def withdraw(
        self,
        study: str | None,
        clinic: str,
        *,
        inherited: bool = False,
        engine: str = "flower",
        progress: Progress = silent,
    ) -> StudyStatus:
        """Stop serving every checkpoint that the clinic shaped, and train the rest without it.

        Later studies that descend from those checkpoints stop: `preview_withdrawal` lists them.
        Copies that were pulled already cannot be called back. `study` may be None if there is only
        one. `inherited` also takes out what the clinic taught the model that the study started
        from, which stops the study. A simulation is trained at once, on `engine`.
        """
        return self._replan(withdrawal_request(study, clinic, inherited), engine, progress)

    def admit(
        self, study: str | None, ref: str, *, engine: str = "flower", progress: Progress = silent
    ) -> StudyStatus:
        """Accept the checkpoint `ref` whatever its judges found, and train the chain on from it.

        `study` may be None if there is only one. A simulation is trained at once, on `engine`.
        """
        return self._replan(Steering(study=study or "", action="admit", ref=ref), engine, progress)

    def export(self, ref: str, out: StrPath, *, study: str | None = None) -> Checkpoint:
        """Download the checkpoint `ref`, and save it as a model in the new folder `out`."""
        from deploy.exported_model import download_model

        with connect(self._run.path) as client:
            if self._holds_registry:
                follow_earlier_runs(self._run, [self._run.history(study)])
            checkpoint = download_model(client, study, ref, Path(out))
        if self._holds_registry:
            add_links(Path(out), [self._run.path])
        return checkpoint

    def _replan(self, steering: Steering, engine: str, progress: Progress) -> StudyStatus:
        if not self._run.is_simulation:
            status = self._steer(steering)
            if steering.action == "withdraw" and self._holds_registry:
                stop_later_runs(self._run)
            return status
        from deploy.simulation.launch import steer_simulation

        steer_simulation(self._run, steering, engine, progress)
        return self.status(steering.study)[0]

    def _signer(self) -> Signer:
        if self._run.settings_file.exists():
            return self._run.registry.authority().signer
        return Signer.of_folder(self._run.path)
