"""The coordinator's background chores. A chore that fails is logged, and never stops a study."""

import gc
from collections.abc import Iterator
from datetime import timedelta

from coordinator.mlflow_sync.targets import sync_all_targets
from coordinator.planning.history import History
from coordinator.planning.judging import judgements_due
from coordinator.report.writer import write_report
from coordinator.run_folder import RunFolder
from coordinator.server.job_queue import Leases
from protocol.jobs.offer import STUCK_REASONS
from protocol.study.job import Job
from protocol.study.sequences import ClinicSequence
from protocol.study.study import Amendment


class Upkeep:
    """Applies the studies' time limits, and keeps their reports and MLflow up to date."""

    def __init__(self, run: RunFolder, leases: Leases) -> None:
        self.run = run
        self.watch = AbsenceWatch(leases)
        self._published_hashes: dict[tuple[str, str], str] = {}

    def apply_time_limits(self) -> None:
        """Record the skips, moves and judgements that are due, and make any average that is."""
        for study, history in self.run.registry.histories().items():
            # `amend` decides again under the registry's lock, in case a result has just come in.
            if self.watch.amendments_due(history):
                self.run.registry.amend(study, self.watch.amendments_due)
            elif history.averages_due:
                self.run.registry.judge_and_average(study)

    def write_reports(self) -> None:
        """Rewrite the report of each study that has changed. A study's arms share one report."""
        written = set[str]()
        for history in self._changed_studies("report"):
            if history.study_file_name not in written:
                write_report(self.run, history)
                written.add(history.study_file_name)
                # Figures are large, and full of cycles that would wait long for a collection.
                gc.collect()

    def sync_mlflow(self) -> None:
        """Copy each study that has changed to MLflow."""
        for history in self._changed_studies("mlflow"):
            sync_all_targets(self.run, [history])

    def _changed_studies(self, output: str) -> Iterator[History]:
        """Yield the studies that `output` lags behind, and mark each when the caller is done."""
        for history in self.run.histories():
            if self._published_hashes.get((output, history.id)) != history.ledger_hash:
                yield history
                self._published_hashes[output, history.id] = history.ledger_hash


class AbsenceWatch:
    """Times absent clinics and silent judges. A slow node, or one awaiting approval, is present."""

    def __init__(self, leases: Leases) -> None:
        self.leases = leases
        # When each timer started: by study, and then by clinic or job id, or by checkpoint.
        self._stalled_since: dict[str, dict[str, float]] = {}
        self._unjudged_since: dict[str, dict[ClinicSequence, float]] = {}

    def amendments_due(self, history: History) -> list[Amendment]:
        """Return the amendments that are due. Call it regularly, since it starts the timers."""
        return self._judgements_due(history) or self._skip_or_move(history)

    def _judgements_due(self, history: History) -> list[Amendment]:
        """Pass or hold each checkpoint whose judges have all answered, or have run out of time."""
        rule, now = history.submission.study.judging, self.leases.clock()
        earlier = self._unjudged_since.pop(history.id, {})
        if rule is None or history.paused:
            return []
        since = {sequence: earlier.get(sequence, now) for sequence in history.unjudged}
        self._unjudged_since[history.id] = since
        overdue = [sequence for sequence in since if now - since[sequence] >= rule.wait]
        return judgements_due(history, overdue=overdue)

    def _skip_or_move(self, history: History) -> list[Amendment]:
        """Return at most one amendment, for the first clinic or job that has stalled too long."""
        rule, now = history.submission.study.absent, self.leases.clock()
        earlier = self._stalled_since.pop(history.id, {})
        if rule is None or rule.action == "wait" or history.paused:
            return []
        stalls = list(self._stalls(history))
        since = {key: earlier.get(key, now) for key, *_ in stalls}
        self._stalled_since[history.id] = since
        for key, clinic, job, cause in stalls:
            if now - since[key] < rule.after:
                continue
            cause = f"for {timedelta(seconds=round(now - since[key]))}, {cause}"
            if rule.action == "skip":
                return [Amendment(action="skip", clinic=clinic, job=job, cause=cause)]
            for turn in [job] if job else [offer.job for offer in history.ready(clinic)]:
                # With no clinic present to go first, a move would gain nothing and repeat for ever.
                behind = history.plan.waiting_behind(history.task_of(turn))
                present = (name for name in behind if not self._absence_cause(history, name))
                if turn.kind == "train" and any(present):
                    return [Amendment(action="later", clinic=clinic, job=turn, cause=cause)]
        return []

    def _stalls(self, history: History) -> Iterator[tuple[str, str, Job | None, str]]:
        """Yield (timer key, clinic, job, cause) for each stuck job, or absent clinic (no job)."""
        for clinic in history.plan.clinics:
            ready, node = history.ready_by_id(clinic), self.leases.connected_node(clinic)
            if ready and (cause := self._absence_cause(history, clinic)):
                yield clinic, clinic, None, cause
            elif node:
                for job, (progress, _) in node.leases.items():
                    if progress.obstacle and job in ready:
                        yield job, clinic, ready[job].job, STUCK_REASONS[progress.obstacle]

    def _absence_cause(self, history: History, clinic: str) -> str | None:
        if (node := self.leases.connected_node(clinic)) is None:
            return "its node was silent"
        accepted = node.accepts(history.study_file_name)
        return None if accepted else "its node did not accept the study"
