"""Follows a genesis to the checkpoints of earlier studies that it was grown from.

A study that starts from an exported model (`genesis.model`) holds all that the model's clinics
taught it. If that model is withdrawn, nothing of the later study can be kept or trained again, so
the later study *stops*, and all of its checkpoints are withdrawn too.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from coordinator.planning.history import History
from protocol.checkpoints.manifest import Inheritance, Manifest
from protocol.records import short_id


class Source(NamedTuple):
    """A checkpoint that a later study was grown from, with the study that made it."""

    history: History
    checkpoint: Manifest

    @property
    def withdrawal(self) -> str | None:
        """Why no study can descend from the checkpoint, or None if it is not withdrawn."""
        clinic = self.history.withdrawn_with(self.checkpoint)
        if not (clinic or self.history.stopped):
            return None
        fate = f"was withdrawn with clinic '{clinic}'" if clinic else "was withdrawn"
        cause = "" if clinic else f", since {self.history.stopped}"
        return f"it descends from {self}, which {fate}{cause}"

    def __str__(self) -> str:
        name, digest = self.checkpoint.name, short_id(self.checkpoint.id)
        return f"the checkpoint {name} ({digest}) of the study '{self.history.name}'"


def find_source(histories: Collection[History], checkpoint: str) -> Source | None:
    """Return the checkpoint with this whole id, if one of the studies has it."""
    for history in histories:
        if manifest := history.checkpoint_with_id(checkpoint):
            return Source(history, manifest)
    return None


def inherited_withdrawal(
    histories: Collection[History], inherits: Inheritance | None
) -> str | None:
    """Return why a genesis that `inherits` this is withdrawn, as far as `histories` show it."""
    return withdrawal_among(histories, inherits.checkpoints) if inherits else None


def withdrawal_among(histories: Collection[History], checkpoints: Iterable[str]) -> str | None:
    """Return why no study can descend from these checkpoints, if `histories` withdraw any."""
    sources = (find_source(histories, checkpoint) for checkpoint in checkpoints)
    return next((source.withdrawal for source in sources if source and source.withdrawal), None)


def with_stops(histories: Mapping[str, History]) -> dict[str, History]:
    """Return the histories, with each study stopped that descends from a withdrawn checkpoint."""
    updated = dict(histories)
    # A stop can cause another. The ledger's order is no guide: a model may be older than its study
    # here, since the same study gives the same checkpoints wherever it runs.
    while stops := {
        study: history.stopped_because(cause)
        for study, history in updated.items()
        if not history.stopped
        and (cause := inherited_withdrawal(updated.values(), history.genesis.inherits))
    }:
        updated |= stops
    return updated
