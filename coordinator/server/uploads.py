"""Keeps uploaded files on disk until their result is accepted, so a push survives a restart."""

import os
import shutil
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from protocol.checkpoints.manifest import FileRef
from protocol.checkpoints.store import PartialFile
from protocol.files import file_digest

MOST_FILES = 8
"""The most files under one upload id, which bounds the disk that a member can fill."""


class UploadArea:
    """Has a folder for each upload id: a job's id, or the enrolment of a submitting operator."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._folder_locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._cancel_upload: dict[str, Callable[[], object]] = {}
        self._lock = threading.Lock()

    def offset(self, upload_id: str, file: FileRef) -> int:
        """Return how many bytes of `file` are here, and touch it so that it is evicted last."""
        partial = PartialFile(self.folder / upload_id, file)
        with suppress(FileNotFoundError):
            os.utime(partial.path)
        return partial.offset

    @contextmanager
    def receiving(
        self, upload_id: str, file: FileRef, cancel: Callable[[], object]
    ) -> Iterator[PartialFile]:
        """Yield the file to write. An earlier call with this id, perhaps dead, is cancelled."""
        with self._lock:
            folder_lock = self._folder_locks[upload_id]
            cancel_earlier = self._cancel_upload.get(upload_id)
            self._cancel_upload[upload_id] = cancel
        if cancel_earlier:
            cancel_earlier()
        try:
            with folder_lock:
                folder = self.folder / upload_id
                others = [path for path in folder.glob("*") if path.stem != file.sha256]
                others.sort(key=lambda path: -path.stat().st_mtime)
                for stale in others[MOST_FILES - 1 :]:
                    stale.unlink()
                yield PartialFile(folder, file)
        finally:
            with self._lock:
                if self._cancel_upload.get(upload_id) is cancel:
                    del self._cancel_upload[upload_id]

    def complete_files(self, upload_id: str, files: Iterable[FileRef]) -> dict[FileRef, Path]:
        """Return the path of each of `files` that has arrived in full."""
        partials = (PartialFile(self.folder / upload_id, file) for file in files)
        return {partial.file: partial.path for partial in partials if partial.is_complete}

    def clear(self, upload_id: str) -> None:
        """Delete all files under one upload id."""
        shutil.rmtree(self.folder / upload_id, ignore_errors=True)

    def keep_only(self, upload_ids: Collection[str]) -> None:
        """Delete the files under every other upload id, and any that a power cut has damaged."""
        for path in self.folder.glob("*"):
            if path.name not in upload_ids:
                self.clear(path.name)
        for path in self.folder.glob("*/*"):
            if not path.suffix and file_digest(path) != path.name:
                path.unlink()
