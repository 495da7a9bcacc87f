"""Checkpoint files on disk: a store that names each by its SHA-256, and resumable transfers."""

import hashlib
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from protocol.checkpoints.manifest import FileRef
from protocol.errors import RefusedError, TransportError
from protocol.files import file_digest, fsync_path, replacing, write_atomically
from protocol.records import sha256, short_id

SMALLEST_CHUNK = 64 * 1024
LARGEST_CHUNK = 2**20


class FileStore:
    """A folder of files, each named by its SHA-256 digest and checked against it when read."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, digest: str) -> Path:
        """Return the file's path. A digest from a peer can never lead out of the folder."""
        if not re.fullmatch(r"[0-9a-f]{64}", digest):
            raise RefusedError("A file was asked for by something that is not a SHA-256 digest.")
        return self.folder / digest

    def contains(self, digest: str) -> bool:
        """Return whether the file is here and undamaged."""
        path = self.path(digest)
        return path.is_file() and file_digest(path) == digest

    def put(self, content: bytes) -> str:
        """Store `content`, over a damaged copy if there is one, and return its digest."""
        digest = sha256(content)
        if not self.contains(digest):
            write_atomically(self.path(digest), content)
        return digest

    def adopt(self, checked: Path) -> None:
        """Hard-link or copy into the store a file whose name is known to be its digest."""
        with replacing(self.path(checked.name)) as temporary:
            try:
                temporary.hardlink_to(checked)
            except OSError:
                shutil.copyfile(checked, temporary)
            fsync_path(temporary)

    def get(self, digest: str) -> bytes:
        """Return the file's content, and refuse a file that is missing or damaged."""
        path = self.path(digest)
        if not path.is_file() or sha256(content := path.read_bytes()) != digest:
            raise _missing_or_damaged(path)
        return content

    def verified_path(self, digest: str) -> Path:
        """Return the file's path after checking its digest, without holding the file in memory."""
        if not self.contains(digest):
            raise _missing_or_damaged(self.path(digest))
        return self.path(digest)


class DamagedFileError(RefusedError):
    """A stored file is missing, or no longer has the digest that is its name."""

    def __init__(self, message: str, digest: str = "") -> None:
        super().__init__(message)
        self.digest = digest


def _missing_or_damaged(path: Path) -> DamagedFileError:
    return DamagedFileError(
        f"The checkpoint file {path} is {'damaged' if path.exists() else 'missing'}. "
        "Copy the file of that name back from a backup, or from a node's `files` folder if it is "
        "there. Otherwise run the study in a new folder.",
        path.name,
    )


class DamagedTransferError(RefusedError):
    """A received file has the wrong size or digest. It is deleted, so a retry starts afresh."""


class PartialFile:
    """A file being received: `DIGEST.part` until it is complete and checked, and then `DIGEST`."""

    def __init__(self, folder: Path, file: FileRef) -> None:
        self.file = file
        self.path = folder / file.sha256
        self.part = self.path.with_suffix(".part")

    @property
    def is_complete(self) -> bool:
        """Whether the whole file has arrived."""
        return self.path.is_file() and self.path.stat().st_size == self.file.size

    @property
    def offset(self) -> int:
        """The number of bytes that have arrived, which is where a transfer resumes."""
        if self.is_complete:
            return self.file.size
        size = self.part.stat().st_size if self.part.exists() else 0
        return size if size < self.file.size else 0

    def receive(self, offset: int, chunks: Iterable[bytes]) -> None:
        """Write `chunks`, which run from `offset` to the file's end, and check the digest."""
        if offset > self.offset:
            raise TransportError(f"The transfer starts at byte {offset}, past what has arrived.")
        self.part.parent.mkdir(parents=True, exist_ok=True)
        with self.part.open("a+b") as stream:
            stream.truncate(offset)
            stream.seek(0)
            digest = hashlib.file_digest(stream, "sha256")
            for chunk in chunks:
                offset += len(chunk)
                if offset > self.file.size:
                    raise self._discard(f"it is oversized: over its {self.file.size} bytes")
                stream.write(chunk)
                stream.flush()
                digest.update(chunk)
        if offset < self.file.size:
            raise TransportError(f"The file was cut off after {offset} of {self.file.size} bytes.")
        if digest.hexdigest() != self.file.sha256:
            raise self._discard("its content has another digest")
        self.part.replace(self.path)

    def _discard(self, cause: str) -> DamagedTransferError:
        self.part.unlink(missing_ok=True)
        return DamagedTransferError(f"The file {short_id(self.file.sha256)} was refused: {cause}.")


def read_chunks(path: Path, offset: int) -> Iterator[bytes]:
    """Yield a file from `offset` in growing chunks: large is quick, but a break loses a chunk."""
    with path.open("rb", buffering=0) as stream:
        stream.seek(offset)
        sent = 0
        while chunk := stream.read(min(max(SMALLEST_CHUNK, sent // 2), LARGEST_CHUNK)):
            sent += len(chunk)
            yield chunk
