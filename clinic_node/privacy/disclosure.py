"""The rules on what a result, a heartbeat or a failure may contain, as pure functions.

`counts` is each category's exact number of notes: training notes in training, and all notes in
evaluation. A category is rare if that is under the hospital's `smallest_count`, by default 11.
With `rare_categories: learn`, the default, rare categories may join a mean over enough others.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from protocol.checkpoints.manifest import rounded_count
from protocol.errors import RefusedError, describe_os_error
from protocol.jobs.offer import JobStage
from protocol.jobs.results import Failure
from protocol.study.clinic import Privacy
from sponge_core.errors import InputError, TrainingError
from sponge_core.model.settings import ModelSettings

Counts = NDArray[np.integer]
Mask = NDArray[np.bool_]

FEWEST_AVERAGED = 5
"""A mean over fewer categories than this is nearly a figure about each of them."""

_STAGES: tuple[JobStage, ...] = ("encoding", "training", "scoring")
_PERCENT_STEP = 5


def require_frozen_backbone(settings: ModelSettings, simulated: bool) -> None:
    """Refuse to train the backbone outside a simulation: its changed rows would reveal words."""
    if settings.trains_backbone and not simulated:
        raise RefusedError(
            "The job trains the backbone, whose changes would show the notes' words. That is "
            "for simulation only. Ask the operator for a method with adapters."
        )


def scored_categories(targets: Mask, counts: Counts, privacy: Privacy) -> Mask:
    """Return the categories that metrics may cover, given `[notes, categories]` of a split."""
    scorable = targets.any(axis=0) & ~targets.all(axis=0)
    with_rare = privacy.rare_categories == "learn" and scorable.sum() >= FEWEST_AVERAGED
    return np.asarray(scorable if with_rare else scorable & (counts >= privacy.smallest_count))


def calibrated_categories(counts: Counts, privacy: Privacy) -> Mask:
    """Return the categories that a calibration may use, since it reveals their joint base rate."""
    with_rare = privacy.rare_categories == "learn" and (counts > 0).sum() >= FEWEST_AVERAGED
    return np.asarray((counts >= privacy.smallest_count) | with_rare)


def coarse_losses(losses: Sequence[float], counts: Counts, privacy: Privacy) -> tuple[float, ...]:
    """Round each epoch's loss, or withhold all if they would reveal a rare category's base rate."""
    if (counts > 0).sum() >= FEWEST_AVERAGED or (counts >= privacy.smallest_count).all():
        return tuple(round(loss, 3) for loss in losses)
    return ()


def coarse_counts(counts: Counts, privacy: Privacy) -> tuple[int, ...]:
    """Round each category's count to ten. A rare category gets 0, like a category with no note."""
    return tuple(rounded_count(n) if n >= privacy.smallest_count else 0 for n in counts.tolist())


def coarse_shares(wins: Sequence[int]) -> tuple[float, ...]:
    """Turn subnetworks' wins into two-digit shares. More digits would reveal the note count."""
    return tuple(round(count / sum(wins), 2) for count in wins)


def groups_to_show(sizes: Counts) -> Mask:
    """Return the groups of categories whose means may leave, given each group's size.

    The overall mean leaves too, so if few categories are hidden, the next smallest group is also.
    """
    shown = sizes >= FEWEST_AVERAGED
    if 0 < sizes[~shown].sum() < FEWEST_AVERAGED and shown.any():
        shown[np.where(shown, sizes, np.inf).argmin()] = False
    return shown


def may_average_notes(note_count: int, privacy: Privacy) -> bool:
    """Return whether a sample of notes is large enough for its mean to leave."""
    return note_count >= privacy.smallest_count


def coarse_progress(task: str, done: int, total: int) -> tuple[JobStage, int]:
    """Return a heartbeat's stage and percentage. Finer steps would reveal the number of notes."""
    stage: JobStage = next((name for name in _STAGES if task.startswith(name)), "")
    return stage, 100 * done // max(total, 1) // _PERCENT_STEP * _PERCENT_STEP


def quotable_failure(error: Exception, encodings: Path) -> Failure | None:
    """Return the error's message if its type is known to quote no note, and otherwise None."""
    if isinstance(error, InputError | RefusedError | TrainingError):
        return Failure(message=str(error), bad_input=not isinstance(error, TrainingError))
    if isinstance(error, OSError) and error.errno:
        if str(error.filename).startswith(str(encodings)):
            # A cached encoding is named by a digest of its note, so name only the folder.
            error = OSError(error.errno, error.strerror, str(encodings))
        return Failure(message=describe_os_error(error), bad_input=False)
    return None
