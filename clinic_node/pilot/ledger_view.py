"""What a node knows of the coordinator's ledger: its clinic's checkpoints, and the withdrawn ones.

The ledger outlives the node's folder. So it shows what a folder that was restored from an older
copy, or set up anew, no longer records.
"""

import logging
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Literal, Self

from pydantic import AwareDatetime

from clinic_node.pilot.folder import NodeFolder
from clinic_node.state import NodeState, read_record
from protocol.files import write_atomically
from protocol.logs import log_event
from protocol.records import Record, short_id
from protocol.rpc.listing import ListedCheckpoint

TOO_OLD_TO_LIST = "The coordinator runs an earlier Sponge, which cannot list checkpoints."

_FILE = "ledger.json"
_MOST_NAMED = 5


class LedgerView(Record):
    """The checkpoints that the coordinator listed for this node at one `time`."""

    format_version: Literal[1] = 1
    time: AwareDatetime
    checkpoints: tuple[ListedCheckpoint, ...]

    @classmethod
    def of(cls, checkpoints: Sequence[ListedCheckpoint]) -> Self:
        """Return the view of a list that has just arrived."""
        return cls(time=datetime.now(UTC), checkpoints=tuple(checkpoints))

    @classmethod
    def last(cls, state: NodeState) -> Self | None:
        """Return the view that the node saved last, if any."""
        return read_record(cls, state.folder / _FILE)

    def save(self, state: NodeState) -> None:
        """Keep the view, for when the coordinator cannot be reached."""
        write_atomically(state.folder / _FILE, self.canonical())

    def unrecorded(self, state: NodeState) -> list[ListedCheckpoint]:
        """Return the clinic's checkpoints whose notes the node has no record of, oldest first."""
        recorded = state.trained_ids()
        lacking = (
            listed for listed in self.checkpoints if listed.own and listed.id not in recorded
        )
        return sorted(lacking, key=attrgetter("time"))

    def withdrawal_warnings(self, state: NodeState) -> Iterator[str]:
        """Yield a warning for each study's withdrawn checkpoints, with the node's use of them."""
        withdrawn = [listed for listed in self.checkpoints if listed.status == "withdrawn"]
        by_study = attrgetter("study_name")
        for study, group in groupby(sorted(withdrawn, key=by_study), by_study):
            listed = list(group)
            sentences = [f"Withdrawn from the study '{study}': {_names(listed)}."]
            yield " ".join(
                [*sentences, *_uses_at_node(listed, state), "Stop using any copy of them."]
            )


def unrecorded_warning(unrecorded: Collection[ListedCheckpoint]) -> str:
    """Return the warning that the node cannot say which notes trained these checkpoints."""
    return (
        f"The ledger has checkpoints of this clinic that the node has no record of: "
        f"{_names(unrecorded)}. Which notes and patients went into them is unknown. The folder may "
        "be an older copy, or a new one: copy in the files of `trainings` from the folder that "
        "trained them."
    )


def learn_ledger(folder: NodeFolder, checkpoints: Sequence[ListedCheckpoint]) -> None:
    """Log what the coordinator's list of checkpoints means for a running node, and keep it."""
    view = LedgerView.of(checkpoints)
    for warning in view.withdrawal_warnings(folder.state):
        log_event("model_withdrawn", logging.WARNING, text=warning)
    if unrecorded := view.unrecorded(folder.state):
        log_event("record_incomplete", logging.WARNING, text=unrecorded_warning(unrecorded))
    view.save(folder.state)


def _uses_at_node(withdrawn: Sequence[ListedCheckpoint], state: NodeState) -> Iterator[str]:
    """Yield a sentence for each way in which the node has used any of these checkpoints."""
    trained, seen = state.trained_ids(), state.seen_checkpoints()
    own = [listed for listed in withdrawn if listed.own or listed.id in trained]
    if own:
        yield f"This clinic trained {_names(own)}."
    if downloaded := [listed for listed in withdrawn if listed.id in seen and listed not in own]:
        yield f"The node has downloaded {_names(downloaded)}."
    names = {listed.id: listed.name for listed in withdrawn}
    for export in state.exports():
        if name := names.get(export.checkpoint.id):
            fix = "Delete that model." if Path(export.out).exists() else "It is no longer there."
            yield f"It exported {name} to {export.out} on {export.time:%Y-%m-%d}. {fix}"


def _names(checkpoints: Collection[ListedCheckpoint]) -> str:
    names = [f"{listed.name} ({short_id(listed.id)})" for listed in checkpoints]
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
