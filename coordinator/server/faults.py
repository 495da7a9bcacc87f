"""Finds the coordinator's own faults, so that they are named and never held against a clinic."""

import errno
import logging
import shutil
import tempfile
import threading
import time
import traceback
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, Self

from coordinator.planning.history import History
from coordinator.registry.database import DamagedError
from coordinator.registry.registry import Registry
from coordinator.server.checked_files import CheckedFiles
from coordinator.server.marks import SealStore
from protocol.checkpoints.store import DamagedFileError
from protocol.errors import RunError
from protocol.jobs.offer import JobOffer
from protocol.logs import log_event

FaultKind = Literal["file", "disk_full", "disk", "database", "internal"]
SUMMARIES: dict[FaultKind, str] = {
    "file": "a checkpoint file in its registry is damaged or missing",
    "disk_full": "its disk is full",
    "disk": "it cannot write or read its folder",
    "database": "it cannot use its database",
    "internal": "it has an internal error",
}
"""The wording of each kind of fault. It holds no path, so a node may be told it."""

_MOST_DESCRIBED = 10
_ROOM_FOR_LEDGER = 2**16
_SECONDS_FOR_NEW_FILES = 5
_QUICK_SECONDS, _REST_FACTOR = 0.1, 4


@dataclass(frozen=True)
class Fault:
    """A fault of the coordinator. `detail` names the place and the fix, for the operator."""

    kind: FaultKind
    detail: str
    file: str | None = None
    """The file's name, if the fault is confined to one. A checkpoint file's is its digest."""

    @classmethod
    def of(cls, error: Exception) -> Self:
        """Describe an error, without any message that might quote a request."""
        if isinstance(error, DamagedFileError):
            return cls("file", str(error), error.digest)
        if isinstance(error, DamagedError | RunError):
            return cls("database", str(error))
        if not isinstance(error, OSError):
            place = traceback.format_tb(error.__traceback__)[-1].strip()
            return cls("internal", f"{type(error).__name__} at {place}")
        place = str(error.filename or "its registry")
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return cls("disk_full", f"The coordinator's disk is full at {place}. Free some space.")
        fix = "Check the disk and the permissions."
        return cls("disk", f"The coordinator cannot write to {place}: {error.strerror}. {fix}")

    def concerns(self, history: History) -> bool:
        """Return whether the fault can hold up a study."""
        return self.file is None or self.file in history.files

    def hinders(self, offer: JobOffer) -> bool:
        """Return whether the fault can keep a job from starting, or its result from arriving."""
        return self.file is None or any(file.sha256 == self.file for file in offer.parent.files)


def describe_faults(faults: Iterable[Fault]) -> tuple[str, ...]:
    """Return the details of the first few faults, and how many more there are."""
    details = list(dict.fromkeys(fault.detail for fault in faults))
    more = len(details) - _MOST_DESCRIBED
    return (*details[:_MOST_DESCRIBED], *([f"There are {more} more faults."] if more > 0 else []))


class _FailedCall(NamedTuple):
    """Why a member's call last failed, when, and whether it had failed before."""

    fault: Fault
    time: float
    is_repeated: bool


class FaultFinder:
    """Tests the database, the disk and every served file, and remembers calls that have failed.

    A failed call counts as a fault until the same call succeeds, or for `memory` seconds.
    """

    def __init__(self, registry: Registry, seals: SealStore, memory: float) -> None:
        self.files = CheckedFiles(registry.files)
        self._registry = registry
        self._seals = seals
        self._memory = memory
        self._found: list[Fault] = []
        self._failed_calls: dict[tuple[str, str], _FailedCall] = {}  # By call and member.
        self._failed_downloads: set[tuple[str, str]] = set()  # Each is a member and a digest.
        self._rest_until = 0.0
        self._examining = threading.Lock()

    @property
    def faults(self) -> list[Fault]:
        """The faults that the last examination found, and those of calls that still fail."""
        now = time.monotonic()
        of_calls = (
            call.fault
            for call in list(self._failed_calls.values())
            if now - call.time < self._memory
            # One internal error may be a race that the next attempt wins.
            if call.is_repeated or call.fault.kind != "internal"
        )
        return [*self._found, *of_calls]

    def examine(self) -> list[Fault]:
        """Look for faults, and return all that there are.

        After a slow examination its outcome is reused for a while, which leaves time for serving.
        """
        if self._examining.acquire(timeout=2 * _SECONDS_FOR_NEW_FILES):
            try:
                if time.monotonic() >= self._rest_until:
                    started = time.thread_time()
                    self._record(list(self._find()))
                    if (spent := time.thread_time() - started) > _QUICK_SECONDS:
                        self._rest_until = time.monotonic() + _REST_FACTOR * spent
            finally:
                self._examining.release()
        return self.faults

    def call_failed(self, call: str, member: str, fault: Fault) -> None:
        """Remember that a member's call has failed through a fault of the coordinator."""
        is_repeated = (call, member) in self._failed_calls
        self._failed_calls[call, member] = _FailedCall(fault, time.monotonic(), is_repeated)
        if fault.file:
            self.files.check_again([fault.file])
            self._failed_downloads.add((member, fault.file))

    def call_succeeded(self, call: str, member: str) -> None:
        """Forget an earlier failure of this call by this member."""
        self._failed_calls.pop((call, member), None)

    def blocks(self, clinic: str, offer: JobOffer) -> bool:
        """Return whether a job needs a damaged file that the clinic has failed to download."""
        return any(
            (clinic, fault.file) in self._failed_downloads and fault.hinders(offer)
            for fault in self.faults
        )

    def _record(self, found: list[Fault]) -> None:
        """Keep and log what was found, and forget the failed calls that it makes redundant.

        A kind of fault that examinations can see is over as soon as they no longer find it.
        """
        visible_kinds = {fault.kind for fault in (*self._found, *found)} | {"file"}
        for key, call in list(self._failed_calls.items()):
            if call.fault.kind in visible_kinds:
                self._failed_calls.pop(key, None)
        if set(found) != set(self._found):
            if found:
                log_event("unhealthy", logging.ERROR, causes=list(describe_faults(found)))
            else:
                log_event("recovered")
        self._found = found

    def _find(self) -> Iterator[Fault]:
        try:
            self._registry.database.require_writable()
            histories = list(self._registry.histories().values())
            damaged_seals = self._seals.damaged_files()
        except (DamagedError, DamagedFileError, RunError, OSError) as error:
            yield Fault.of(error)
            return
        yield from self._disk_faults(histories)
        yield from self._file_faults({digest for history in histories for digest in history.files})
        for path in damaged_seals:
            detail = (
                f"{path} is damaged, so a clinic's change of notes could go unnoticed. Copy it "
                "back from a backup, or delete it to trust the clinic's next result."
            )
            yield Fault("file", detail, path.name)

    def _disk_faults(self, histories: Sequence[History]) -> Iterator[Fault]:
        """Test that the folders would take the largest result that a study is waiting for."""
        latest = (history.latest for history in histories if not history.complete)
        results = ((manifest.inputs.size, manifest.heads[-1].file.size) for manifest in latest)
        sizes = max(results, key=sum, default=(0,))
        for folder in (self._registry.inbox, self._registry.files.folder):
            try:
                _require_room(folder if folder.exists() else folder.parent, sizes)
            except OSError as error:
                yield Fault.of(error)
                return

    def _file_faults(self, digests: Collection[str]) -> Iterator[Fault]:
        """Check each file that is new or has changed. Many new files take several examinations."""
        deadline = time.monotonic() + _SECONDS_FOR_NEW_FILES
        for digest in sorted(digests):
            if self.files.is_new(digest) and time.monotonic() > deadline:
                continue
            try:
                self.files.verified_path(digest)
            except DamagedFileError as error:
                yield Fault.of(error)


def _require_room(folder: Path, sizes: Sequence[int]) -> None:
    """Raise `OSError` unless files of these sizes can be written in `folder`."""
    try:
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            # One byte at the far end meets any limit on a file's size, and takes next to no room.
            probe.seek(max(sizes))
            probe.write(b"\0")
        if shutil.disk_usage(folder).free < sum(sizes) + _ROOM_FOR_LEDGER:
            raise OSError(errno.ENOSPC, "No space left on device")
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(folder)) from error
