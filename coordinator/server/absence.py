"""What a study does about a clinic that is not at its work."""

from collections.abc import Iterator
from datetime import timedelta

from coordinator.planning.history import History
from coordinator.planning.judging import verdicts_due
from coordinator.server.leases import Leases
from protocol.jobs.assignments import STUCK_REASONS
from protocol.study.amendments import Amendment
from protocol.study.job import Job
from protocol.study.sequences import ClinicSequence


class AbsenceWatch:
    """A node that is slow, or waits for its hospital's approval, is not absent."""

    def __init__(self, leases: Leases) -> None:
        self.leases = leases
        self._since: dict[str, dict[str, float]] = {}
        """For each study, since when each absent clinic or stuck job has been so."""
        self._unjudged: dict[str, dict[ClinicSequence, float]] = {}

    def due(self, history: History) -> list[Amendment]:
        """The next changes that the study's rules call for. Ask regularly, to keep the clocks."""
        return self._verdicts(history) or list(filter(None, [self._skip_or_move(history)]))

    def _verdicts(self, history: History) -> list[Amendment]:
        """A judge is waited for no longer than the study says, whatever keeps it."""
        rule, now = history.submission.study.judging, self.leases.clock()
        earlier = self._unjudged.pop(history.id, {})
        if rule is None or history.paused:
            return []
        since = self._unjudged[history.id] = {s: earlier.get(s, now) for s in history.unjudged}
        return verdicts_due(history, overdue=[s for s in since if now - since[s] >= rule.wait])

    def _skip_or_move(self, history: History) -> Amendment | None:
        rule, now = history.submission.study.absent, self.leases.clock()
        earlier = self._since.pop(history.id, {})
        if rule is None or rule.action == "wait" or history.paused:
            return None
        stalls = list(self._stalls(history))
        since = {key: earlier.get(key, now) for key, *_ in stalls}
        self._since[history.id] = since
        for key, clinic, job, cause in stalls:
            if now - since[key] < rule.after:
                continue
            cause = f"for {timedelta(seconds=round(now - since[key]))}, {cause}"
            if rule.action == "skip":
                return Amendment(action="skip", clinic=clinic, job=job, cause=cause)
            for turn in [job] if job else [offer.job for offer in history.ready(clinic)]:
                # With no one present to go first, a move would gain nothing, and go on for ever.
                behind = history.plan.waiting_behind(history.task_of(turn))
                if turn.kind == "train" and any(not self._away(history, c) for c in behind):
                    return Amendment(action="later", clinic=clinic, job=turn, cause=cause)
        return None

    def _stalls(self, history: History) -> Iterator[tuple[str, str, Job | None, str]]:
        """A key, the clinic, the one job that is stuck if the clinic is present, and the cause."""
        for clinic in history.plan.clinics:
            ready, node = history.ready_by_id(clinic), self.leases.live(clinic)
            if ready and (cause := self._away(history, clinic)):
                yield clinic, clinic, None, cause
            elif node:
                for job, (holding, _) in node.leases.items():
                    if holding.obstacle and job in ready:
                        yield job, clinic, ready[job].job, STUCK_REASONS[holding.obstacle]

    def _away(self, history: History, clinic: str) -> str | None:
        if (node := self.leases.live(clinic)) is None:
            return "its node was silent"
        return None if node.accepts(history.family) else "its node did not accept the study"
