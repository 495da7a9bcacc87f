"""Files that are written whole or not at all, and a store that names each by its SHA-256."""

import hashlib
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from protocol.errors import RefusedError
from protocol.records import sha256

DRAFTS = ".*.partial"


def write_whole(path: Path, content: bytes, private: bool = False) -> None:
    """`path` is as it was until it holds all of `content`, even after a power cut."""
    draft = path.parent / DRAFTS.replace("*", secrets.token_hex(8))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.touch(0o600 if private else 0o666)
        with draft.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
        sync(path.parent)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        if draft.exists():
            draft.unlink()


@contextmanager
def folder_beside(path: Path) -> Iterator[Path]:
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


def sync(path: Path) -> None:
    """Wait until a file's content, or a folder's names, are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def digest_of(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def remove_drafts(*folders: Path) -> None:
    """Clear away what a killed writer left. No writer may be at work in `folders`."""
    for folder in folders:
        for draft in folder.glob(DRAFTS):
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


class FileStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, digest: str) -> Path:
        # A digest may come from a peer, and must never lead out of the folder.
        if not re.fullmatch(r"[0-9a-f]{64}", digest):
            raise RefusedError("A file was asked for by something that is not a SHA-256 digest.")
        return self.folder / digest

    def holds(self, digest: str) -> bool:
        """Whether the file is here and sound."""
        path = self.path(digest)
        return path.is_file() and digest_of(path) == digest

    def put(self, content: bytes) -> str:
        """Store `content`, over a damaged copy if there is one, and return its digest."""
        digest = sha256(content)
        if not self.holds(digest):
            write_whole(self.path(digest), content)
        return digest

    def adopt(self, checked: Path) -> None:
        """Link in a file of the same disk, whose name is known to be its digest."""
        sync(checked)
        draft = self.folder / DRAFTS.replace("*", secrets.token_hex(8))
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            draft.hardlink_to(checked)
        except OSError:
            shutil.copyfile(checked, draft)
            sync(draft)
        draft.replace(self.path(checked.name))
        # Renaming onto another link to the same file leaves both names.
        draft.unlink(missing_ok=True)
        sync(self.folder)

    def get(self, digest: str) -> bytes:
        path = self.path(digest)
        if not path.is_file() or sha256(content := path.read_bytes()) != digest:
            raise self._unsound(path)
        return content

    def sound_path(self, digest: str) -> Path:
        """Like `get`, for a file that is not to be held in memory."""
        if not self.holds(digest):
            raise self._unsound(self.path(digest))
        return self.path(digest)

    def _unsound(self, path: Path) -> RefusedError:
        return RefusedError(
            f"The checkpoint file {path} is {'damaged' if path.exists() else 'missing'}. "
            "Copy the file of that name back from a backup or from a node's `files` folder, "
            "or run the study in a new folder."
        )
