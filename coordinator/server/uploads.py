"""Uploads that are not accepted yet. They outlast a restart, so that a push can go on."""

import os
import shutil
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from coordinator.registry.acceptance import Staged
from protocol.checkpoints.manifest import FileRef
from protocol.checkpoints.store import PartialFile

MOST_FILES = 8
"""In one tray. It bounds the disk that a member can fill."""


class UploadArea:
    """A tray is named by the coordinator: after a job, or after the operator who submits."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._turns: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._cancel: dict[str, Callable[[], object]] = {}
        self._lock = threading.Lock()

    def arrival(self, tray: str, file: FileRef) -> PartialFile:
        return PartialFile(self.folder / tray, file)

    def offset(self, tray: str, file: FileRef) -> int:
        """How much of `file` is here. Asking marks it as wanted, so others are dropped first."""
        arrival = self.arrival(tray, file)
        with suppress(FileNotFoundError):
            os.utime(arrival.path)
        return arrival.offset

    @contextmanager
    def uploading(
        self, tray: str, file: FileRef, cancel: Callable[[], object]
    ) -> Iterator[PartialFile]:
        """An earlier upload to the tray is ended first: its link may be dead, and not know it."""
        with self._lock:
            turn, earlier = self._turns[tray], self._cancel.get(tray)
            self._cancel[tray] = cancel
        if earlier:
            earlier()
        try:
            with turn:
                others = [p for p in (self.folder / tray).glob("*") if p.stem != file.sha256]
                for stale in sorted(others, key=lambda p: -p.stat().st_mtime)[MOST_FILES - 1 :]:
                    stale.unlink()
                yield self.arrival(tray, file)
        finally:
            with self._lock:
                if self._cancel.get(tray) is cancel:
                    del self._cancel[tray]

    def staged(self, tray: str, files: Iterable[FileRef]) -> Staged:
        """Those of `files` that have arrived whole."""
        return {file: one.path for file in files if (one := self.arrival(tray, file)).whole}

    def clear(self, tray: str) -> None:
        shutil.rmtree(self.folder / tray, ignore_errors=True)

    def keep_only(self, trays: Collection[str]) -> None:
        for path in self.folder.glob("*"):
            if path.name not in trays:
                self.clear(path.name)
