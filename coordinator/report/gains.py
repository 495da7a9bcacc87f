"""What each clinic gained: its test score when trained alone, and when trained with the fleet."""

from collections.abc import Iterable
from dataclasses import dataclass

from coordinator.planning.history import History
from protocol.checkpoints.manifest import Manifest
from protocol.jobs.results import Score
from protocol.study.clinic import Role


@dataclass(frozen=True)
class Gain:
    """A clinic's test scores, each with the head choice that did best on dev. None if not run."""

    clinic: str
    role: Role
    genesis: Score | None
    alone: Score | None
    """The score after training at this clinic only, or the genesis's if the clinic never trains."""
    fleet: Score | None

    def difference(self, metric: str = "macro_ap") -> float | None:
        """Return the fleet's score minus the score alone, or None if either is missing."""
        alone, fleet = (s.metrics[metric] if s else None for s in (self.alone, self.fleet))
        return None if alone is None or fleet is None else fleet - alone


def fleet_checkpoint(history: History) -> Manifest | None:
    """Return the last checkpoint of the first schedule that is not `local`, once it exists."""
    schedules = zip(history.submission.study.schedules, history.plan.last_checkpoints, strict=True)
    ends = (end for schedule, routes in schedules if schedule.kind != "local" for end in routes)
    return next((history.checkpoints.get(end) for end in ends), None)


def gains(history: History, arms: Iterable[History] = ()) -> list[Gain]:
    """Return each clinic's gain in a study.

    A study that averages or pools takes `alone` from one of its `arms` with the same genesis.
    """
    final, sequential = fleet_checkpoint(history), history
    if not history.takes_turns:
        same_genesis = (arm for arm in arms if arm.genesis.weights == history.genesis.weights)
        sequential = next((arm for arm in same_genesis if arm.takes_turns), history)

    def gain(clinic: str) -> Gain:
        role = history.submission.study.clinics[clinic].role
        genesis = history.test_score(history.genesis, clinic)
        local = sequential.checkpoints.get((clinic,)) if sequential.takes_turns else None
        alone = sequential.test_score(local, clinic) if role == "train" else genesis
        return Gain(clinic, role, genesis, alone, history.test_score(final, clinic))

    return [gain(clinic) for clinic in history.clinics]
