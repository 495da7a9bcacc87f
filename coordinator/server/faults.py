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
from typing import Literal, Self

from coordinator.planning.history import History
from coordinator.registry.database import DamagedError
from coordinator.registry.registry import Registry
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
_LEDGER_BYTES = 2**16
_SECONDS_FOR_NEW_FILES = 5


@dataclass(frozen=True)
class Fault:
    """A fault of the coordinator. `detail` names the place and the fix, for the operator."""

    kind: FaultKind
    detail: str
    file: str | None = None
    """The digest of the checkpoint file, if the fault is confined to one."""

    @classmethod
    def of(cls, error: Exception, file: str | None = None) -> Self:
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
        detail = (
            f"The coordinator cannot {'read' if file else 'write to'} {place}: {error.strerror}. "
            "Check the disk and the permissions."
        )
        return cls("file" if file else "disk", detail, file)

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


class FaultFinder:
    """Tests the database, the disk and every served file, and remembers calls that have failed.

    A failed call counts until the member makes it with success, or for `memory` seconds.
    """

    def __init__(self, registry: Registry, memory: float) -> None:
        self._registry = registry
        self._memory = memory
        self._found: list[Fault] = []
        self._failed: dict[
            tuple[str, str], tuple[Fault, float, bool]
        ] = {}  # When, and if repeated.
        self._sound_versions: dict[str, tuple[int, ...] | None] = {}
        self._unserved: set[tuple[str, str]] = set()
        self._rest_until = 0.0
        self._examining = threading.Lock()

    @property
    def faults(self) -> list[Fault]:
        """The faults that the last examination found, and those of calls that still fail."""
        now = time.monotonic()
        failed = (
            fault
            for fault, when, repeated in list(self._failed.values())
            # One internal error may be a race that the next attempt wins.
            if now - when < self._memory and (repeated or fault.kind != "internal")
        )
        return [*self._found, *failed]

    def examine(self) -> list[Fault]:
        """Look for faults, and return all that there are. A slow examination is not soon redone."""
        if self._examining.acquire(timeout=2 * _SECONDS_FOR_NEW_FILES):
            try:
                if time.monotonic() >= self._rest_until:
                    started = time.thread_time()
                    self._record(list(self._find()))
                    spent = time.thread_time() - started
                    self._rest_until = time.monotonic() + (4 * spent if spent > 0.1 else 0)
            finally:
                self._examining.release()
        return self.faults

    def call_failed(self, call: str, member: str, fault: Fault) -> None:
        """Remember that a member's call has failed through a fault of the coordinator."""
        self._failed[call, member] = (fault, time.monotonic(), (call, member) in self._failed)
        if fault.file:
            self._sound_versions[fault.file] = None
            self._unserved.add((member, fault.file))

    def call_succeeded(self, call: str, member: str) -> None:
        """Forget an earlier failure of this call by this member."""
        self._failed.pop((call, member), None)

    def blocks(self, clinic: str, offer: JobOffer) -> bool:
        """Return whether a job needs a damaged file that the clinic has asked for in vain."""
        return any(
            fault.file and (clinic, fault.file) in self._unserved and fault.hinders(offer)
            for fault in self.faults
        )

    def _record(self, found: list[Fault]) -> None:
        """Keep what was found. It explains the failed calls of its kind, which end when it does."""
        explained = {fault.kind for fault in (*self._found, *found)} | {"file"}
        for key, (fault, *_) in list(self._failed.items()):
            if fault.kind in explained:
                self._failed.pop(key, None)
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
        except (DamagedError, DamagedFileError, RunError, OSError) as error:
            yield Fault.of(error)
            return
        yield from self._disk_faults(histories)
        yield from self._file_faults({digest for history in histories for digest in history.files})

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
        store, deadline = self._registry.files, time.monotonic() + _SECONDS_FOR_NEW_FILES
        for digest in sorted(digests):
            if digest not in self._sound_versions and time.monotonic() > deadline:
                continue
            try:
                version = _version_of(store.path(digest))
                if version is None or version != self._sound_versions.get(digest):
                    self._sound_versions[digest] = None
                    store.verified_path(digest)
                    self._sound_versions[digest] = version
            except (DamagedFileError, OSError) as error:
                yield Fault.of(error, digest)


def _version_of(path: Path) -> tuple[int, ...] | None:
    """Return numbers that change whenever a file does, or None if the file is missing."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _require_room(folder: Path, sizes: Sequence[int]) -> None:
    """Raise `OSError` unless files of these sizes can be written in `folder`."""
    try:
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            # One byte at the far end meets any limit on a file's size, and takes next to no room.
            probe.seek(max(sizes))
            probe.write(b"\0")
        if shutil.disk_usage(folder).free < sum(sizes) + _LEDGER_BYTES:
            raise OSError(errno.ENOSPC, "No space left on device")
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(folder)) from error
