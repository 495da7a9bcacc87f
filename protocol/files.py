"""Writes files so that a crash or a power cut leaves each one whole or not there at all.

`sponge_core.files` has a twin of the atomic writer, since neither package may import the other.
"""

import hashlib
import os
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from protocol.errors import RefusedError

StrPath = str | os.PathLike[str]
PARTIAL_FILES = ".*.partial"


def write_atomically(path: Path, content: bytes, private: bool = False) -> None:
    """Replace `path` with `content` in one step. A `private` file has mode 600."""
    with replacing(path) as temporary:
        temporary.touch(0o600 if private else 0o666)
        temporary.write_bytes(content)
        fsync_path(temporary)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name, and rename that file to `path` if the block succeeds."""
    temporary = path.parent / f".{secrets.token_hex(8)}.partial"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        temporary.replace(path)
        fsync_path(path.parent)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        # A rename onto another hard link to the same file also leaves the temporary name.
        if temporary.exists():
            temporary.unlink()


def path_to_replace(path: Path, kind: str, is_of_kind: Callable[[Path], bool]) -> Path:
    """Return where to write a file of this `kind`: `path`, or the file that it links to.

    Refuse to write over anything but an empty file, or an earlier file of the same kind.
    """
    if path.is_symlink() and not path.exists():
        raise RefusedError(f"{path} links to {path.readlink()}, which does not exist.")
    if file := next(filter(Path.is_file, path.parents), None):
        raise RefusedError(f"{file} is a file, and not a folder. Name another place.")
    if path.exists() and not (path.is_file() and (not path.stat().st_size or is_of_kind(path))):
        raise RefusedError(f"{path} exists, and is not {kind}. Name another file.")
    return path.resolve() if path.is_symlink() else path


def fsync_path(path: Path) -> None:
    """Wait until a file's content, or the names in a folder, are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def temporary_folder_beside(path: Path) -> Iterator[Path]:
    """Yield a private, temporary folder on the same disk as `path`."""
    folder = path if path.is_dir() else path.parent
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", suffix=".partial", dir=folder) as temporary:
        yield Path(temporary)


def append_line(path: Path, line: bytes) -> None:
    """Append a line to a log file, and wait until the line is on the disk."""
    with path.open("a+b") as stream:
        # A power cut may have left half a line, which must not spoil the new line.
        if stream.tell() and os.pread(stream.fileno(), 1, stream.tell() - 1) != b"\n":
            line = b"\n" + line
        stream.write(line + b"\n")
        stream.flush()
        os.fsync(stream.fileno())


def file_digest(path: Path) -> str:
    """Return a file's SHA-256 digest, without holding the file in memory."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def remove_partial_files(*folders: Path) -> None:
    """Delete the temporary files that a killed writer left. No writer may be using `folders`."""
    for folder in folders:
        for partial in folder.glob(PARTIAL_FILES):
            if partial.is_dir():
                shutil.rmtree(partial)
            partial.unlink(missing_ok=True)


@contextmanager
def folder_lock(folder: Path, refusal: str) -> Iterator[None]:
    """Lock `folder` against other processes. If it is locked already, refuse with `refusal`."""
    try:
        lock = FileLock(folder / ".lock", blocking=False).acquire()
    except Timeout:
        raise RefusedError(refusal) from None
    with lock:
        yield
