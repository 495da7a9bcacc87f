"""Files and folders that appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from sponge_core.errors import InputError


def user_cache() -> Path:
    """Where public, costly results are kept between studies. Nothing of a note goes here."""
    if named := os.environ.get("SPONGE_CACHE"):
        return Path(named).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "sponge"


@contextmanager
def atomic_write(path: Path, private: bool = False) -> Iterator[BinaryIO]:
    """A stream whose bytes take the place of `path` only if the block ends well."""
    with _draft_of(path) as draft:
        draft.touch(0o600 if private else 0o666)
        with draft.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)


def require_new_folder(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already holds other files. Remove it or name a new folder.")


def write_folder(folder: Path, files: Mapping[str, bytes], private: bool = False) -> None:
    """Make `folder` hold exactly `files`. It must be absent or empty, or hold just these."""
    if folder.exists() and _holds(folder, files):
        return
    require_new_folder(folder)
    with _draft_of(folder.resolve()) as draft:
        draft.mkdir()
        for name, content in files.items():
            with atomic_write(draft / name, private) as stream:
                stream.write(content)
        if folder.exists():
            # The empty folder itself stays: it may be a mount point or a shell's working folder.
            for name in files:
                (draft / name).replace(folder / name)
        else:
            draft.replace(folder)


@contextmanager
def atomic_write_folder(folder: Path) -> Iterator[Path]:
    """A new folder, whose files take the place of all in `folder` only if the block ends well."""
    with _draft_of(folder.resolve()) as draft:
        draft.mkdir()
        yield draft
        written = list(draft.iterdir())
        for path in written:
            with path.open("rb") as stream:
                os.fsync(stream.fileno())
        if not folder.exists():
            draft.replace(folder)
            return
        # The folder itself stays: it may be a mount point or a shell's working folder.
        stale = {path.name for path in folder.iterdir()} - {path.name for path in written}
        for path in written:
            shutil.move(path, folder / path.name)
        for name in stale:
            (folder / name).unlink()


def _holds(folder: Path, files: Mapping[str, bytes]) -> bool:
    return all(
        (folder / name).is_file() and (folder / name).read_bytes() == content
        for name, content in files.items()
    )


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    draft = path.parent / f".{secrets.token_hex(8)}.partial"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
    except OSError as error:
        if error.filename is not None and not str(error.filename).startswith(str(draft)):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        elif draft.exists():
            draft.unlink()
