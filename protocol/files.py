"""Files that are written whole or not at all, and a store that names each by its SHA-256."""

import hashlib
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from protocol.errors import RefusedError

PARTIAL_FILES = ".*.partial"


def write_atomically(path: Path, content: bytes, private: bool = False) -> None:
    """`path` is as it was until it holds all of `content`, even after a power cut."""
    draft = path.parent / PARTIAL_FILES.replace("*", secrets.token_hex(8))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.touch(0o600 if private else 0o666)
        with draft.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
        fsync_path(path.parent)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        if draft.exists():
            draft.unlink()


@contextmanager
def temporary_folder_beside(path: Path) -> Iterator[Path]:
    """A private, temporary folder on the disk of `path`."""
    folder = path if path.is_dir() else path.parent
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", suffix=".partial", dir=folder) as work:
        yield Path(work)


def append_line(path: Path, line: bytes) -> None:
    """It is on the disk when this returns."""
    with path.open("a+b") as stream:
        # A power cut may have left half a line, which must not spoil this one.
        cut_off = stream.tell() and os.pread(stream.fileno(), 1, stream.tell() - 1) != b"\n"
        stream.write(b"\n" * bool(cut_off) + line + b"\n")
        stream.flush()
        os.fsync(stream.fileno())


def fsync_path(path: Path) -> None:
    """Wait until a file's content, or a folder's names, are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def remove_partial_files(*folders: Path) -> None:
    """Clear away what a killed writer left. No writer may be at work in `folders`."""
    for folder in folders:
        for draft in folder.glob(PARTIAL_FILES):
            if draft.is_dir():
                shutil.rmtree(draft)
            draft.unlink(missing_ok=True)


@contextmanager
def holding_lock(folder: Path, refusal: str) -> Iterator[None]:
    """Keep other processes out of `folder`. If one is in it, refuse at once with `refusal`."""
    lock = FileLock(folder / ".lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise RefusedError(refusal) from None
    try:
        yield
    finally:
        lock.release()
