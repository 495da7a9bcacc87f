"""Writes files and folders so that a crash or a power cut leaves each whole or not there at all.

`protocol.files` has a twin of the atomic writer, since neither package may import the other.
"""

import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from sponge_core.errors import InputError

StrPath = str | os.PathLike[str]


def user_cache() -> Path:
    """Return the folder that keeps public, costly results between studies, and never a note."""
    if named := os.environ.get("SPONGE_CACHE"):
        return Path(named).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "sponge"


@contextmanager
def atomic_write(path: Path, private: bool = False, sync_folder: bool = True) -> Iterator[BinaryIO]:
    """Yield a stream that replaces `path` if the block succeeds. A `private` file has mode 600.

    Without `sync_folder` the write is quicker but a power cut may undo it, which suits a cache.
    """
    with _temporary_beside(path) as temporary:
        temporary.touch(0o600 if private else 0o666)
        with temporary.open("wb") as stream:
            yield stream
        _fsync_path(temporary)
        temporary.replace(path)
        if sync_folder:
            _fsync_path(path.parent)


@contextmanager
def atomic_write_folder(folder: Path) -> Iterator[Path]:
    """Yield a new folder, whose files replace all those in `folder` if the block succeeds."""
    with _temporary_beside(folder.resolve()) as temporary:
        temporary.mkdir()
        yield temporary
        names = [path.name for path in temporary.iterdir()]
        _move_files(temporary, folder, names)
        for stale in [path for path in folder.iterdir() if path.name not in names]:
            stale.unlink()


def write_folder(folder: Path, files: Mapping[str, bytes], private: bool = False) -> None:
    """Write `files` as `folder`, which must be absent or empty, or have these files already."""
    if folder.exists() and all(
        (folder / name).is_file() and (folder / name).read_bytes() == content
        for name, content in files.items()
    ):
        return
    require_new_folder(folder)
    with _temporary_beside(folder.resolve()) as temporary:
        temporary.mkdir()
        for name, content in files.items():
            (temporary / name).touch(0o600 if private else 0o666)
            (temporary / name).write_bytes(content)
        _move_files(temporary, folder, list(files))


def require_new_folder(folder: Path) -> None:
    """Raise `InputError` unless `folder` is absent or empty."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already holds other files. Remove it or name a new folder.")


def _move_files(temporary: Path, folder: Path, names: list[str]) -> None:
    """Sync the files of `temporary`, and move them to `folder` in the given order."""
    for name in names:
        _fsync_path(temporary / name)
    if folder.exists():
        # The folder itself stays: it may be a mount point or a shell's working folder.
        for name in names:
            shutil.move(temporary / name, folder / name)
    else:
        temporary.replace(folder)
        _fsync_path(temporary.parent)
    _fsync_path(folder)


@contextmanager
def _temporary_beside(path: Path) -> Iterator[Path]:
    """Yield a temporary name beside `path`, and clean up. Errors name `path` in its place."""
    temporary = path.parent / f".{secrets.token_hex(8)}.partial"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
    except OSError as error:
        if error.filename is not None and not str(error.filename).startswith(str(temporary)):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        if temporary.is_dir():
            shutil.rmtree(temporary)
        elif temporary.exists():
            temporary.unlink()


def _fsync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
