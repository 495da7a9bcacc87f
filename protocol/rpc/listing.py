"""What a node learns from the ledger: the checkpoints that it trained, and the withdrawn ones."""

from dataclasses import dataclass
from datetime import UTC, datetime

from protocol.errors import UnknownCallError
from protocol.rpc import sponge_v1_pb2 as wire
from protocol.rpc.client import Client


@dataclass(frozen=True)
class ListedCheckpoint:
    """A checkpoint in the ledger that the node's clinic trained, or that has been withdrawn."""

    id: str
    name: str
    """The clinics that led to the checkpoint, such as `es/en`, or `genesis`."""
    study: str
    """The study's id."""
    study_name: str
    status: str
    """One of `accepted`, `unjudged`, `held` and `withdrawn`."""
    own: bool
    """Whether the node's clinic trained this very checkpoint."""
    time: datetime
    """When the ledger recorded the checkpoint."""


def list_checkpoints(client: Client) -> list[ListedCheckpoint] | None:
    """Return the checkpoints that concern this node, or None if the coordinator is too old to say.

    The request is empty, so the coordinator learns nothing of what the node holds.
    """
    try:
        return [
            ListedCheckpoint(
                id=entry.id,
                name=entry.name,
                study=entry.study,
                study_name=entry.study_name,
                status=entry.status,
                own=entry.own,
                time=datetime.fromtimestamp(entry.unix_time, UTC),
            )
            for entry in client.stub.Checkpoints(wire.Empty())
        ]
    except UnknownCallError:
        return None
