"""Marks a clinic whose results may not all come from one node with one set of notes.

A mark is an amendment in the ledger, so the status, the report and an auditor all show it. It
changes no plan: the operator decides whether to withdraw the clinic.
"""

import re
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path

from coordinator.planning.history import History
from coordinator.registry.registry import Registry
from protocol.files import write_atomically
from protocol.jobs.results import trained_checkpoint
from protocol.jobs.seal import SEAL_PATTERN
from protocol.records import canonical_json, sha256
from protocol.study.study import Amendment

OTHER_NOTES = (
    "its node enrolled again or was restored, and went on with other notes or privacy rules than "
    "its earlier results came from"
)
UNKNOWN_NOTES = (
    "its node enrolled again with a new key, and an earlier release of Sponge left no seal to show "
    "whether it has the same notes"
)
RUNS_TWICE = "two copies of its node ran at once, so its results may have come from either copy"

# A process that has stopped can have two calls still under way: a heartbeat, and a call for work.
_RETURNS_OF_A_LIVE_PROCESS = 3
_MOST_PROCESSES = 8


def mark(registry: Registry, histories: Iterable[History], clinic: str, cause: str) -> None:
    """Record a mark on `clinic` in each of these studies that does not have it yet."""
    amendment = Amendment(action="mark", clinic=clinic, cause=cause)
    for history in histories:
        if amendment not in history.amendments:
            registry.amend(
                history.id, lambda now: [] if amendment in now.amendments else [amendment]
            )


class Seals:
    """Keeps the seal of each clinic's notes in each study file, outside the ledger."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def compare(self, arms: Sequence[History], clinic: str, seal: str, signer: str) -> str | None:
        """Return why a clinic's next result deserves a mark, or None. The first seal is kept.

        `arms` are the studies of one study file. `seal` is empty if the node sent none.
        """
        path = self._folder / sha256(canonical_json([arms[0].study_file_name, clinic]))
        has_results = any(done.job.clinic == clinic for arm in arms for done in arm.jobs)
        first = path.read_text("ascii", "replace") if has_results and path.exists() else ""
        if seal and re.fullmatch(SEAL_PATTERN, first):
            return OTHER_NOTES if seal != first else None
        if seal:
            write_atomically(path, seal.encode(), private=True)
        return UNKNOWN_NOTES if _has_new_key(arms, clinic, signer) else None


def _has_new_key(arms: Sequence[History], clinic: str, signer: str) -> bool:
    """Return whether the clinic has signed results, and none of them with the key `signer`."""
    if any(release.signer == signer for arm in arms for release in arm.releases.values()):
        return False
    return any(
        (trained_checkpoint(done.result) or done.result).digest in arm.releases
        for arm in arms
        for done in arm.jobs
        if done.job.clinic == clinic
    )


class CopyWatch:
    """Tells two copies of a node from one that restarts: only copies keep calling in turn."""

    def __init__(self) -> None:
        # For each enrolment, how often each process has returned. The last to call comes last.
        self._returns: dict[str, dict[str, int]] = {}
        self._lock = threading.Lock()

    def runs_twice(self, enrolment: str, process: str) -> bool:
        """Note a call from a node's process. Return whether it shows that another is running."""
        with self._lock:
            returns = self._returns.setdefault(enrolment, {})
            if not process or process == next(reversed(returns), None):
                return False
            returns[process] = returns.pop(process, -1) + 1
            if len(returns) > _MOST_PROCESSES:
                del returns[next(iter(returns))]
            if returns[process] < _RETURNS_OF_A_LIVE_PROCESS:
                return False
            returns.clear()
            return True
