"""The evaluations that the tables are computed from, each with its arm, checkpoint and clinic."""

from collections.abc import Sequence
from dataclasses import dataclass

from coordinator.planning.history import History
from coordinator.report.tables.table import Cell, CellsByColumn
from protocol.checkpoints.manifest import Manifest
from protocol.jobs.results import METRICS, Estimate, Evaluation, HeadChoice


@dataclass(frozen=True)
class Observation:
    """One clinic's evaluation of one checkpoint. `method` is the label of the checkpoint's arm."""

    arm: History
    method: str
    checkpoint: Manifest
    clinic: str
    evaluation: Evaluation

    @property
    def order(self) -> tuple[str, ...]:
        """List the clinics that trained the checkpoint in turn, unless it averages or pools."""
        return self.checkpoint.sequence if self.arm.takes_turns else ()

    def cells(self, heads: HeadChoice | None = None) -> CellsByColumn:
        """Return the test metrics with these `heads`, by default the choice that won on dev."""
        heads = heads or self.evaluation.best
        score, analysis = self.evaluation.score("test", heads), self.evaluation.analysis
        values = score.metrics if score else dict.fromkeys(METRICS)
        cells = {name: None if value is None else Cell(value) for name, value in values.items()}
        if analysis and analysis.macro_ap and heads == self.evaluation.best:
            cells["macro_ap"] = cell_of(analysis.macro_ap)
        return cells


def cell_of(estimate: Estimate) -> Cell:
    """Convert an estimate that a clinic released to a table's cell."""
    return Cell(estimate.value, estimate.low, estimate.high)


def observations_of(arms: Sequence[History]) -> list[Observation]:
    """List the evaluations of checkpoints that are neither held nor withdrawn, by method."""
    methods = list(dict.fromkeys(arm.submission.label for arm in arms))
    return [
        Observation(arm, arm.submission.label, checkpoint, clinic, evaluation)
        for arm in sorted(arms, key=lambda arm: methods.index(arm.submission.label))
        for clinic in arm.clinics
        for sequence, checkpoint in arm.checkpoints.items()
        if (evaluation := arm.evaluations.get((arm.stored[sequence].id, clinic)))
        and arm.status_of(checkpoint) != "held"
    ]
