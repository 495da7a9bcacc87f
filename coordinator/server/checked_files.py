"""Checks the digests of the files that the coordinator serves, once for each unchanged file."""

from collections.abc import Iterable
from pathlib import Path

from protocol.checkpoints.store import DamagedFileError, FileStore


class CheckedFiles:
    """Remembers which files of a store had the right digest, and hashes one again if it changes."""

    def __init__(self, store: FileStore) -> None:
        self._store = store
        # Each file's version when it had the right digest, or None if it must be hashed again.
        self._versions: dict[str, tuple[int, ...] | None] = {}

    def is_new(self, digest: str) -> bool:
        """Return whether a file has never been checked."""
        return digest not in self._versions

    def verified_path(self, digest: str) -> Path:
        """Return a file's path, and refuse a file that is missing, damaged or unreadable."""
        path = self._store.path(digest)
        try:
            version = _version_of(path)
            if version is None or version != self._versions.get(digest):
                self._versions[digest] = None
                self._store.verified_path(digest)
                self._versions[digest] = version
        except OSError as error:
            raise DamagedFileError(
                f"The checkpoint file {path} cannot be read: {error.strerror}. "
                "Check the disk and the permissions.",
                digest,
            ) from error
        return path

    def check_again(self, digests: Iterable[str]) -> None:
        """Have these files hashed at their next use, since a failing disk changes no file times."""
        self._versions.update(dict.fromkeys(digests))


def _version_of(path: Path) -> tuple[int, ...] | None:
    """Return numbers that change whenever a file is written, or None if the file is missing."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
