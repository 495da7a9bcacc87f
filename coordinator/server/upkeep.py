"""The coordinator's background chores. A chore that fails is logged, and never stops a study."""

import gc
from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta

from coordinator.mlflow_sync.targets import sync_all_targets
from coordinator.planning.history import History
from coordinator.planning.judging import judgements_due
from coordinator.report.writer import write_report
from coordinator.run_folder import RunFolder
from coordinator.server.job_queue import JobQueue
from coordinator.server.leases import Leases
from protocol.jobs.causes import CAUSES
from protocol.study.job import Job
from protocol.study.sequences import ClinicSequence
from protocol.study.study import Amendment


class Upkeep:
    """Applies the studies' time limits, and keeps their reports and MLflow up to date."""

    def __init__(self, run: RunFolder, queue: JobQueue) -> None:
        self.run = run
        self.watch = AbsenceWatch(queue.leases)
        self.interval = min(queue.settings.heartbeat, 5)
        """The seconds between calls of `apply_time_limits`."""
        self._queue = queue
        self._last_call = queue.leases.clock()
        self._timers_resume_at = self._last_call + queue.settings.seconds_to_return
        self._study_timers_resume_at: dict[str, float] = {}
        self._published_hashes: dict[tuple[str, str], str] = {}

    def apply_time_limits(self) -> None:
        """Record the skips, moves and judgements that are due, and make any average that is.

        A study's timers stand still while the coordinator is down, cut off or has a fault, and
        afterwards until the nodes have had time to call again.
        """
        registry, leases, finder = self.run.registry, self._queue.leases, self._queue.finder
        histories, now = registry.histories(), leases.clock()
        elapsed, self._last_call = now - self._last_call, now
        grace = self._queue.settings.seconds_to_return
        # A long gap means that this process was suspended or held up, or that the clock was set.
        if not 0 <= elapsed <= self.interval + grace or leases.all_fell_silent:
            self._timers_resume_at = now + grace
        for study, history in histories.items():
            if is_hindered := any(fault.concerns(history) for fault in finder.faults):
                self._study_timers_resume_at[study] = now + grace
            if now < max(self._timers_resume_at, self._study_timers_resume_at.get(study, now)):
                self.watch.discount(study, elapsed)
            elif self.watch.amendments_due(history) and self._has_no_fault_for(history):
                # `amend` decides again under the registry's lock, in case a result has just come.
                registry.amend(study, self.watch.amendments_due)
                continue
            if history.averages_due and not is_hindered:
                registry.judge_and_average(study)

    def _has_no_fault_for(self, history: History) -> bool:
        """Look for a fault once more, since a skip cannot be undone."""
        return not any(fault.concerns(history) for fault in self._queue.finder.examine())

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
        """Yield the studies that `output` lags behind, and note each when the caller is done."""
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
        self._discounted_seconds: defaultdict[str, float] = defaultdict(float)

    def discount(self, study: str, seconds: float) -> None:
        """Take time that has just passed off all of a study's timers."""
        self._discounted_seconds[study] += seconds

    def amendments_due(self, history: History) -> list[Amendment]:
        """Return the amendments that are due. Call it regularly, since it starts the timers."""
        return self._judgements_due(history) or self._skip_or_move(history)

    def _now(self, history: History) -> float:
        return self.leases.clock() - self._discounted_seconds[history.id]

    def _judgements_due(self, history: History) -> list[Amendment]:
        """Pass or hold each checkpoint whose judges have all answered, or have run out of time."""
        rule, now = history.submission.study.judging, self._now(history)
        earlier = self._unjudged_since.pop(history.id, {})
        if rule is None or history.paused:
            return []
        since = {sequence: earlier.get(sequence, now) for sequence in history.unjudged}
        self._unjudged_since[history.id] = since
        overdue = [sequence for sequence in since if now - since[sequence] >= rule.wait]
        return judgements_due(history, overdue=overdue)

    def _skip_or_move(self, history: History) -> list[Amendment]:
        """Return at most one amendment, for the first clinic or job that has stalled too long."""
        rule, now = history.submission.study.absent, self._now(history)
        earlier = self._stalled_since.pop(history.id, {})
        if rule is None or rule.action == "wait" or history.paused:
            return []
        stalls = list(self._stalls(history))
        since = {key: earlier.get(key, now) for key, *_ in stalls}
        # A job that keeps failing keeps its timer while the node tries it again.
        failed = {job for node in list(self.leases.nodes.values()) for job in node.condition.causes}
        self._stalled_since[history.id] = since | {job: earlier[job] for job in failed & {*earlier}}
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
                    why = node.condition.why_stuck(progress)
                    # The coordinator sends the signed chain, so a bad one is no clinic's fault.
                    if why and job in ready and node.condition.causes.get(job) != "chain":
                        yield job, clinic, ready[job].job, why

    def _absence_cause(self, history: History, clinic: str) -> str | None:
        if (node := self.leases.connected_node(clinic)) is None:
            return "its node was silent"
        if not node.accepts(history.study_file_name):
            return "its node did not accept the study"
        if not node.condition.can_read(history):
            return "its node needed an upgrade of Sponge for this study"
        fault = node.condition.fault
        return CAUSES[fault] if fault and not node.is_working else None
