"""What each node last said of itself, and the jobs that it holds."""

import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from coordinator.planning.history import History
from protocol.jobs.causes import CAUSES, Cause
from protocol.jobs.offer import ANY_STUDY, STUCK_REASONS, JobProgress
from protocol.rpc.limits import REVISION

# A heartbeat that left the node just before it was given a job does not name that job yet.
_GRACE_SECONDS = 2


@dataclass(frozen=True)
class NodeCondition:
    """What a node says of itself: which studies it can read, and why it or its jobs fail."""

    revision: int = REVISION
    """The revision of the protocol that the node speaks. Release ba9e523 speaks revision 1."""
    fault: Cause | None = None
    """Why the node can neither take nor send any job."""
    causes: Mapping[str, Cause] = field(default_factory=dict)
    """Why the last attempt at a job failed, by job id. The node may be trying again."""

    def can_read(self, history: History) -> bool:
        """Return whether the node's release of Sponge can parse the study's checkpoints."""
        return self.revision > 1 or history.genesis.format_version == 1

    def why_stuck(self, progress: JobProgress) -> str | None:
        """Return in words why a job is stuck, or None if it is not."""
        if progress.obstacle == "failed" and progress.job in self.causes:
            return CAUSES[self.causes[progress.job]]
        return STUCK_REASONS[progress.obstacle] if progress.obstacle else None


class Lease(NamedTuple):
    """A job that a node has taken: its last reported progress, and when it was taken."""

    progress: JobProgress
    since: float


@dataclass(frozen=True)
class NodeState:
    """What a node's last heartbeat said, and when the heartbeat came."""

    seen: float
    studies: frozenset[str]
    leases: dict[str, Lease]
    condition: NodeCondition

    def accepts(self, study: str) -> bool:
        """Return whether the node's settings accept the study with this name."""
        return not self.studies.isdisjoint((study, ANY_STUDY))

    @property
    def is_working(self) -> bool:
        """Whether the node is pulling files or computing for any job."""
        return any(lease.progress.phase in ("pulling", "working") for lease in self.leases.values())


class Leases:
    """Tracks which node has which job. A node that is silent for `seconds` loses its leases.

    Leases are kept in memory only. After a restart the next heartbeats restore them, and the time
    that the coordinator was down counts against no node.
    """

    def __init__(self, seconds: float, clock: Callable[[], float] = time.time) -> None:
        self.seconds = seconds
        self.clock = clock
        self.nodes: dict[str, NodeState] = {}
        """The last state of each node that has called, however long ago."""
        self._lock = threading.Lock()

    def renew(
        self,
        clinic: str,
        studies: Collection[str],
        jobs: Sequence[JobProgress],
        condition: NodeCondition | None = None,
    ) -> None:
        """Record that a node has these jobs and no others. However slow it is, it keeps them."""
        with self._lock:
            now, node = self.clock(), self.connected_node(clinic)
            old = node.leases if node else {}
            new = {job: lease for job, lease in old.items() if now - lease.since < _GRACE_SECONDS}
            for progress in jobs:
                known = old.get(progress.job)
                since = known.since if known else now - progress.held_seconds
                new[progress.job] = Lease(progress, since)
            self.nodes[clinic] = NodeState(
                now, frozenset(studies), new, condition or NodeCondition()
            )

    def grant(self, clinic: str, job: str, most_at_work: int | None) -> bool:
        """Lease a job to a node that has just renewed, unless too many other nodes are working."""
        with self._lock:
            if most_at_work is not None:
                others = (self.connected_node(name) for name in self.nodes if name != clinic)
                if sum(other.is_working for other in others if other) >= most_at_work:
                    return False
            node = self.nodes[clinic]
            lease = Lease(JobProgress(job=job, phase="pulling"), self.clock())
            self.nodes[clinic] = replace(node, leases=node.leases | {job: lease})
            return True

    def has_just_failed(self, clinic: str, progress: JobProgress) -> bool:
        """Return whether `progress` reports a failure that the node's last heartbeat did not."""
        node = self.nodes.get(clinic)
        lease = node.leases.get(progress.job) if node else None
        return progress.obstacle == "failed" and not (lease and lease.progress.obstacle == "failed")

    def end(self, clinic: str, job: str) -> None:
        """End the lease of a finished job."""
        with self._lock:
            if node := self.nodes.get(clinic):
                leases = {other: lease for other, lease in node.leases.items() if other != job}
                self.nodes[clinic] = replace(node, leases=leases)

    @property
    def all_fell_silent(self) -> bool:
        """Whether several nodes have called and none does now, as when the network here is down."""
        return len(self.nodes) > 1 and not any(map(self.connected_node, list(self.nodes)))

    def connected_node(self, clinic: str) -> NodeState | None:
        """Return a node's state, or None if it has been silent for longer than a lease lasts."""
        node = self.nodes.get(clinic)
        return node if node and self.clock() - node.seen <= self.seconds else None
