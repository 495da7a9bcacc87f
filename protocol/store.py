"""Files that are written whole or not at all, and a store that names each by its SHA-256."""

import os
import re
import secrets
from pathlib import Path

from protocol.errors import RefusedError
from protocol.records import sha256

DRAFTS = ".*.partial"


def write_whole(path: Path, content: bytes) -> None:
    """`path` is as it was until it holds all of `content`, even after a power cut."""
    draft = path.parent / DRAFTS.replace("*", secrets.token_hex(8))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        if draft.exists():
            draft.unlink()


def remove_drafts(*folders: Path) -> None:
    """Clear away what a killed writer left. No writer may be at work in `folders`."""
    for folder in folders:
        for draft in folder.glob(DRAFTS):
            draft.unlink(missing_ok=True)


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
        return path.is_file() and sha256(path.read_bytes()) == digest

    def put(self, content: bytes) -> str:
        """Store `content`, over a damaged copy if there is one, and return its digest."""
        digest = sha256(content)
        if not self.holds(digest):
            write_whole(self.path(digest), content)
        return digest

    def get(self, digest: str) -> bytes:
        path = self.path(digest)
        if not path.is_file() or sha256(content := path.read_bytes()) != digest:
            raise RefusedError(
                f"The checkpoint file {path} is {'damaged' if path.exists() else 'missing'}. "
                "Copy the file of that name back from a backup or from a node's `files` folder, "
                "or run the study in a new folder."
            )
        return content
