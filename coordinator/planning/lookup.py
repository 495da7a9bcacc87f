"""Finding a study among several. Those from one study file are a family, and each is an arm."""

from collections.abc import Collection
from contextlib import suppress

from coordinator.planning.history import History
from protocol.checkpoints.manifest import Manifest
from protocol.config.validation import suggestion
from protocol.errors import RefusedError


def find_study(histories: Collection[History], name: str | None) -> History:
    """The study with this name. If there is only one family, the name may be left out."""
    named = {history.name: history for history in histories}
    if name and name in named:
        return named[name]
    if not named:
        raise RefusedError(
            "There is no study yet. The operator adds one with `sponge study submit`."
        )
    if name:
        raise RefusedError(f"There is no study '{name}'. {suggestion(name, named)}")
    if len({history.family for history in histories}) > 1:
        raise RefusedError(f"There are several studies. Name one with --study: {', '.join(named)}.")
    return next(iter(named.values()))


def arms_of(histories: Collection[History], study: History) -> list[History]:
    """If it is the first of its family, all of them. Else itself."""
    return [study] if study.submission.arm else family_of(histories, study)


def family_of(histories: Collection[History], study: History) -> list[History]:
    return [history for history in histories if history.family == study.family]


def find_checkpoint(
    histories: Collection[History], study: str | None, ref: str, withdrawn_too: bool = False
) -> tuple[History, Manifest]:
    """An id is looked for in every arm. So is a sequence that the first lacks, such as `pooled`."""
    first, *others = arms_of(histories, find_study(histories, study))
    for history in (first, *others):
        with suppress(RefusedError):
            history.find(ref, withdrawn_too=True)
            break
    else:
        history = first
    return history, history.find(ref, withdrawn_too)
