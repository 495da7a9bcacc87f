"""Marks a clinic whose results may not all come from one node with one set of notes.

A mark is a warning about a clinic. It is an amendment in the ledger, so the status, the report and
an auditor all show it. It changes no plan: the operator decides whether to withdraw the clinic.

Other notes show in a result's seal, which is a salted hash of all the clinic's notes. A copy of a
node shows in the random id that each of its processes sends.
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
    "its node enrolled again with a new key, and it is not known whether it has the same notes as "
    "before"
)
RUNS_TWICE = "two copies of its node ran at once, so its results may have come from either copy"

# A process that has stopped can have two calls still under way: a heartbeat, and a call for work.
_RETURNS_THAT_SHOW_A_COPY = 3
_MOST_PROCESSES = 8


def mark_clinic(registry: Registry, histories: Iterable[History], clinic: str, cause: str) -> None:
    """Record a mark on `clinic` in each of these studies that does not have it yet."""
    amendment = Amendment(action="mark", clinic=clinic, cause=cause)
    for history in histories:
        if amendment not in history.amendments:
            registry.amend(
                history.id, lambda now: [] if amendment in now.amendments else [amendment]
            )


class SealStore:
    """Keeps the seal that came with each clinic's first result in a study, outside the ledger."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def damaged_files(self) -> list[Path]:
        """Return the files that should hold a seal, and do not."""
        return [path for path in sorted(self._folder.glob("[0-9a-f]*")) if not _read_seal(path)]

    def reason_to_mark(
        self, arms: Sequence[History], clinic: str, seal: str, signer: str
    ) -> str | None:
        """Return why the clinic must be marked for its next result, or None. Store a first seal.

        `arms` are the studies of one study file. `seal` is empty if the node sent none,
        and `signer` is the fingerprint of the key that signed the result.
        """
        path = self._folder / sha256(canonical_json([arms[0].study_file_name, clinic]))
        has_results = any(done.job.clinic == clinic for arm in arms for done in arm.jobs)
        if seal and has_results and (first := _read_seal(path)):
            return OTHER_NOTES if seal != first else None
        if seal:  # It is the first, or the stored seal was lost.
            write_atomically(path, seal.encode(), private=True)
        return UNKNOWN_NOTES if _has_new_key(arms, clinic, signer) else None


def _read_seal(path: Path) -> str | None:
    """Return the seal in a file, or None if the file is missing or damaged."""
    content = path.read_text("ascii", "replace") if path.is_file() else ""
    return content if re.fullmatch(SEAL_PATTERN, content) else None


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


class CopyDetector:
    """Tells two running copies of a node from one that restarts: only copies call in turn."""

    def __init__(self) -> None:
        # For each enrolment, how often each process has called again after another process did.
        # The process that called last comes last.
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
            if returns[process] < _RETURNS_THAT_SHOW_A_COPY:
                return False
            returns.clear()
            return True
