"""What each clinic's evaluation adds to an exported model: its best head and its calibration."""

from coordinator.planning.history import History
from protocol.checkpoints.manifest import Manifest
from protocol.jobs.results import Calibration, Evaluation


def best_heads(history: History, checkpoint: Manifest) -> dict[str, str | None]:
    """Return the head that did best on each clinic's dev notes. None stands for Hydra."""
    newest = checkpoint.heads[-1].name
    return {
        clinic: {"own": clinic, "newest": newest, "hydra": None}[evaluation.best]
        for clinic, evaluation in _evaluations(history, checkpoint.id)
    }


def calibrations(history: History, checkpoint: Manifest) -> dict[str, Calibration]:
    """Return each clinic's calibration of the head that did best on its dev notes."""
    evaluations = _evaluations(history, checkpoint.id)
    return {clinic: e.calibration for clinic, e in evaluations if e.calibration}


def _evaluations(history: History, checkpoint: str) -> list[tuple[str, Evaluation]]:
    clinics = (clinic for clinic in history.clinics if (checkpoint, clinic) in history.evaluations)
    return [(clinic, history.evaluations[checkpoint, clinic]) for clinic in clinics]
