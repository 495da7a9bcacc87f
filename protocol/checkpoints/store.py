"""The content-addressed store of checkpoint files, and files that are still being received."""

import hashlib
import re
import secrets
import shutil
from collections.abc import Iterable
from pathlib import Path

from protocol.checkpoints.manifest import FileRef
from protocol.errors import RefusedError, TransportError
from protocol.files import PARTIAL_FILES, file_digest, fsync_path, write_atomically
from protocol.records import sha256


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
        return path.is_file() and file_digest(path) == digest

    def put(self, content: bytes) -> str:
        """Store `content`, over a damaged copy if there is one, and return its digest."""
        digest = sha256(content)
        if not self.holds(digest):
            write_atomically(self.path(digest), content)
        return digest

    def adopt(self, checked: Path) -> None:
        """Link in a file of the same disk, whose name is known to be its digest."""
        fsync_path(checked)
        draft = self.folder / PARTIAL_FILES.replace("*", secrets.token_hex(8))
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            draft.hardlink_to(checked)
        except OSError:
            shutil.copyfile(checked, draft)
            fsync_path(draft)
        draft.replace(self.path(checked.name))
        # Renaming onto another link to the same file leaves both names.
        draft.unlink(missing_ok=True)
        fsync_path(self.folder)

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


class PartialFile:
    """It lies in `folder` as `DIGEST.part` until it is whole and checked, and then as `DIGEST`."""

    def __init__(self, folder: Path, file: FileRef) -> None:
        self.file = file
        self.path = folder / file.sha256
        self.part = self.path.with_suffix(".part")

    @property
    def whole(self) -> bool:
        return self.path.is_file() and self.path.stat().st_size == self.file.size

    @property
    def offset(self) -> int:
        """How many bytes are here."""
        if self.whole:
            return self.file.size
        size = self.part.stat().st_size if self.part.exists() else 0
        return size if size < self.file.size else 0

    def receive(self, offset: int, chunks: Iterable[bytes]) -> None:
        """Add `chunks`, which start at `offset` and go on to the file's end."""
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
                    raise self._discarded(f"it is oversized: over its {self.file.size} bytes")
                stream.write(chunk)
                stream.flush()
                digest.update(chunk)
        if offset < self.file.size:
            raise TransportError(f"The file was cut off after {offset} of {self.file.size} bytes.")
        if digest.hexdigest() != self.file.sha256:
            raise self._discarded("its content has another digest")
        self.part.replace(self.path)

    def _discarded(self, cause: str) -> "DamagedTransferError":
        self.part.unlink(missing_ok=True)
        return DamagedTransferError(f"The file {self.file.sha256[:12]} was refused: {cause}.")


class DamagedTransferError(RefusedError):
    """What had arrived is thrown away, so another attempt starts afresh."""
