"""What each clinic gained: its test score alone, and with the fleet."""

from collections.abc import Iterable
from dataclasses import dataclass

from coordinator.planning.history import History
from protocol.checkpoints.manifest import Manifest
from protocol.jobs.results import Score
from protocol.study.clinic import Role


@dataclass(frozen=True)
class Gain:
    """Each score is of the test split, read in the way that did best on dev. None if not run."""

    clinic: str
    role: Role
    genesis: Score | None
    alone: Score | None
    """After training at this clinic only. For a clinic that does not train, the genesis."""
    fleet: Score | None

    def difference(self, metric: str = "macro_ap") -> float | None:
        alone, fleet = (one.metrics[metric] if one else None for one in (self.alone, self.fleet))
        return None if alone is None or fleet is None else fleet - alone


def fleet_checkpoint(history: History) -> Manifest | None:
    """Where the first schedule that is not `local` ends, once it has."""
    schedules = zip(history.submission.study.schedules, history.plan.routes, strict=True)
    ends = (end for schedule, routes in schedules if schedule.kind != "local" for end in routes)
    return next((history.checkpoints.get(end) for end in ends), None)


def gains(history: History, family: Iterable[History] = ()) -> list[Gain]:
    """A study that averages or pools takes "alone" from the arm of `family` with its genesis."""
    final, solo = fleet_checkpoint(history), history
    if not history.takes_turns:
        alike = (arm for arm in family if arm.genesis.weights == history.genesis.weights)
        solo = next((arm for arm in alike if arm.takes_turns), history)
    found = []
    for clinic in history.clinics:
        role = history.submission.study.clinics[clinic].role
        genesis, fleet = (history.test_score(one, clinic) for one in (history.genesis, final))
        own = solo.checkpoints.get((clinic,)) if solo.takes_turns else None
        alone = solo.test_score(own, clinic) if role == "train" else genesis
        found.append(Gain(clinic, role, genesis, alone, fleet))
    return found
