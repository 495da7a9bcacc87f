"""A file that arrives in pieces, and can go on where it broke off."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from protocol.errors import LinkError, RefusedError
from protocol.manifest import File


class Arrival:
    """It lies in `folder` as `DIGEST.part` until it is whole and checked, and then as `DIGEST`."""

    def __init__(self, folder: Path, file: File) -> None:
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
            raise LinkError(f"The transfer starts at byte {offset}, past what has arrived.")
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
            raise LinkError(f"The file was cut off after {offset} of {self.file.size} bytes.")
        if digest.hexdigest() != self.file.sha256:
            raise self._discarded("its content has another digest")
        self.part.replace(self.path)

    def _discarded(self, cause: str) -> "DamagedTransferError":
        self.part.unlink(missing_ok=True)
        return DamagedTransferError(f"The file {self.file.sha256[:12]} was refused: {cause}.")


class DamagedTransferError(RefusedError):
    """What had arrived is thrown away, so another attempt starts afresh."""
