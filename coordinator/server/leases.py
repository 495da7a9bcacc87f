"""Which node holds which job, as its heartbeats tell it.

This is kept in memory. After a restart the next heartbeats bring it all back, and the time that the
coordinator was down counts against no one.
"""

import threading
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from protocol.jobs.assignments import ANY_STUDY, JobProgress

# A heartbeat that left the node just before it was given a job does not name that job yet.
_GRACE_SECONDS = 2


class Lease(NamedTuple):
    holding: JobProgress
    since: float


@dataclass(frozen=True)
class Presence:
    seen: float
    studies: frozenset[str]
    leases: dict[str, Lease] = field(default_factory=dict)

    def accepts(self, study: str) -> bool:
        return not self.studies.isdisjoint((study, ANY_STUDY))

    @property
    def at_work(self) -> bool:
        return any(lease.holding.phase in ("pulling", "working") for lease in self.leases.values())


class Leases:
    def __init__(self, seconds: float, clock: Callable[[], float] = time.time) -> None:
        self.seconds = seconds
        self.clock = clock
        self._nodes: dict[str, Presence] = {}
        self._lock = threading.Lock()

    def hear(self, clinic: str, studies: Collection[str], holdings: Sequence[JobProgress]) -> None:
        """The node holds these jobs and no others. However slow it is, they stay its own."""
        with self._lock:
            now, live = self.clock(), self.live(clinic)
            earlier = live.leases if live else {}
            leases = {job: one for job, one in earlier.items() if now - one.since < _GRACE_SECONDS}
            for holding in holdings:
                known = earlier.get(holding.job)
                since = known.since if known else now - holding.held_seconds
                leases[holding.job] = Lease(holding, since)
            self._nodes[clinic] = Presence(now, frozenset(studies), leases)

    def grant(self, clinic: str, job: str, most_at_work: int | None) -> bool:
        """To a node that has just been heard, unless too many others are computing."""
        with self._lock:
            if most_at_work is not None:
                others = (self.live(name) for name in self._nodes if name != clinic)
                if sum(one.at_work for one in others if one) >= most_at_work:
                    return False
            node, lease = (
                self._nodes[clinic],
                Lease(JobProgress(job=job, phase="pulling"), self.clock()),
            )
            self._nodes[clinic] = replace(node, leases=node.leases | {job: lease})
            return True

    def end(self, clinic: str, job: str) -> None:
        with self._lock:
            if node := self._nodes.get(clinic):
                leases = {other: one for other, one in node.leases.items() if other != job}
                self._nodes[clinic] = replace(node, leases=leases)

    def last_heard(self, clinic: str) -> Presence | None:
        return self._nodes.get(clinic)

    def live(self, clinic: str) -> Presence | None:
        """None once a node has been silent for a lease's length. Its leases are then lost."""
        node = self._nodes.get(clinic)
        return node if node and self.clock() - node.seen <= self.seconds else None

    def connected(self) -> int:
        return sum(self.live(clinic) is not None for clinic in list(self._nodes))
