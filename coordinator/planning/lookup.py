"""Finds a study or a checkpoint by what a user typed.

A study file with several methods or seeds is submitted as several studies, which are its *arms*.
The first arm has the name in the file.
"""

from collections.abc import Collection
from contextlib import suppress

from coordinator.planning.history import History
from protocol.checkpoints.manifest import Manifest
from protocol.errors import RefusedError, suggestion


def find_study(histories: Collection[History], name: str | None) -> History:
    """Return the study called `name`, or with no name the first arm of the only study file."""
    named = {history.name: history for history in histories}
    if name and name in named:
        return named[name]
    if not named:
        raise RefusedError(
            "There is no study yet. The operator adds one with `sponge study submit`."
        )
    if name:
        raise RefusedError(f"There is no study '{name}'. {suggestion(name, named)}")
    if len({history.study_file_name for history in histories}) > 1:
        raise RefusedError(f"There are several studies. Name one with --study: {', '.join(named)}.")
    return next(iter(named.values()))


def arms_named_by(histories: Collection[History], study: History) -> list[History]:
    """Return the arms that a study's name stands for: all for the first arm, else that one."""
    return [study] if study.submission.arm else all_arms_of(histories, study)


def all_arms_of(histories: Collection[History], study: History) -> list[History]:
    """Return all arms of the study file that `study` comes from."""
    return [history for history in histories if history.study_file_name == study.study_file_name]


def find_checkpoint(
    histories: Collection[History], study: str | None, ref: str, withdrawn_too: bool = False
) -> tuple[History, Manifest]:
    """Return the first of the study's arms that has the checkpoint `ref`, and the checkpoint."""
    arms = arms_named_by(histories, find_study(histories, study))
    for arm in arms:
        with suppress(RefusedError):
            arm.find(ref, withdrawn_too=True)
            break
    else:
        arm = arms[0]  # No arm has the checkpoint, so the first arm's refusal is raised.
    return arm, arm.find(ref, withdrawn_too)
