"""Every evaluation of a family that counts, with what the tables need to know of it."""

from collections.abc import Sequence
from dataclasses import dataclass

from coordinator.planning.history import History
from coordinator.report.tables.table import Cell, Cells
from protocol.checkpoints.manifest import Manifest
from protocol.jobs.analysis import Estimate, HeadChoice
from protocol.jobs.results import METRICS, Evaluation


@dataclass(frozen=True)
class Observation:
    arm: History
    checkpoint: Manifest
    clinic: str
    evaluation: Evaluation

    @property
    def label(self) -> str:
        return self.arm.submission.label

    @property
    def turns(self) -> tuple[str, ...]:
        """Empty in an arm that averages or pools."""
        return self.checkpoint.sequence if self.arm.takes_turns else ()

    def cells(self, reading: HeadChoice) -> Cells:
        """Of the test split."""
        score, analysis = self.evaluation.score("test", reading), self.evaluation.analysis
        values = score.metrics if score else dict.fromkeys(METRICS)
        cells = {name: None if value is None else Cell(value) for name, value in values.items()}
        if analysis and analysis.macro_ap and reading == self.evaluation.best:
            cells["macro_ap"] = cell_of(analysis.macro_ap)
        return cells


def cell_of(estimate: Estimate) -> Cell:
    return Cell(estimate.value, estimate.low, estimate.high)


def observations(family: Sequence[History]) -> list[Observation]:
    """Of checkpoints that are neither held nor withdrawn. A method's seeds stand together."""
    labels = list(dict.fromkeys(arm.submission.label for arm in family))
    return [
        Observation(arm, checkpoint, clinic, evaluation)
        for arm in sorted(family, key=lambda arm: labels.index(arm.submission.label))
        for clinic in arm.clinics
        for sequence, checkpoint in arm.checkpoints.items()
        if (evaluation := arm.evaluations.get((arm.made[sequence].id, clinic)))
        and arm.status_of(checkpoint) != "held"
    ]
