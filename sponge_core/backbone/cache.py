"""Encodings on disk, so that each text goes through the backbone once."""

import hashlib
import json
import math
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError

from sponge_core.backbone.encoder import Encoder, Encoding
from sponge_core.files import atomic_write
from sponge_core.progress import Progress, track
from sponge_core.tensor_files import tensors_to_bytes

_FORMAT_VERSION = 1
_TITLES_IN_A_FILE = 512


class EncodingCache:
    """A folder with one memory-mapped encoding for each note. A damaged file is made again.

    Encodings can be turned back into text, so keep `folder` as private as the notes.
    """

    def __init__(self, folder: Path, encoder: Encoder, most_bytes: float = math.inf) -> None:
        self.folder = folder
        self.encoder = encoder
        self._most_bytes = most_bytes
        self._needed: set[Path] = set()
        self._newest_first: list[tuple[Path, int]] | None = None
        self._used_bytes = 0
        self._full = False

    def note(self, text: str) -> Encoding:
        """Return the encoding of a note, from the cache if it is there."""
        return self._load_or_encode(text)

    def fill(self, texts: Sequence[str], progress: Progress) -> None:
        """Encode and store the notes that are not cached yet, as far as there is room."""
        paths = list(map(self._path, texts))
        self._needed.update(paths)
        if missing := [text for text, path in zip(texts, paths, strict=True) if not path.exists()]:
            for text in track(missing, "encoding notes", progress):
                if not self._full:
                    self.note(text)

    def titles(self, titles: Sequence[str], progress: Progress) -> list[Encoding]:
        """Return an encoding of each title. Titles are short, so many share a file."""
        starts = range(0, len(titles), _TITLES_IN_A_FILE)
        groups = [list(titles[start : start + _TITLES_IN_A_FILE]) for start in starts]
        if missing := [group for group in groups if not self._path(group).exists()]:
            for group in track(missing, "encoding titles", progress):
                self._load_or_encode(group)
        return [title for group in groups for title in self._load_or_encode(group).split_windows()]

    def _path(self, text: str | list[str]) -> Path:
        key: list[object] = [_FORMAT_VERSION, self.encoder.fingerprint, text]
        if isinstance(text, str) and (most_tokens := self.encoder.tokenizer.settings.most_tokens):
            key.append(most_tokens)
        return self.folder / f"{hashlib.sha256(json.dumps(key).encode()).hexdigest()}.safetensors"

    def _load_or_encode(self, text: str | list[str]) -> Encoding:
        """Return the encoding of a note, or of a list of titles, and store it if it is new."""
        path = self._path(text)
        with suppress(FileNotFoundError, SafetensorError, KeyError):
            stored = safetensors.torch.load_file(path)
            encoding = Encoding(stored["state"], stored["fixed"], tuple(stored["windows"].tolist()))
            if _checksum(encoding) == stored["checksum"].item():
                return encoding
        encoding = self.encoder.note(text) if isinstance(text, str) else self.encoder.titles(text)
        tensors = {
            "state": encoding.state,
            "fixed": encoding.fixed,
            "windows": torch.tensor(encoding.windows),
            "checksum": torch.tensor(_checksum(encoding)),
        }
        content = tensors_to_bytes(tensors)
        if self._make_room(len(content)):
            with atomic_write(path, sync_folder=False) as stream:
                stream.write(content)
        return encoding

    def _make_room(self, size: int) -> bool:
        """Delete the oldest files until `size` more bytes fit, and return whether they do.

        The files of the notes given to `fill` stay, since every epoch reads them again.
        """
        if self._most_bytes == math.inf:
            return True
        if self._newest_first is None:
            self._newest_first = _file_sizes_newest_first(self.folder)
            self._used_bytes = sum(file_size for _, file_size in self._newest_first)
        while self._used_bytes + size > self._most_bytes and self._newest_first:
            path, freed = self._newest_first.pop()
            if path not in self._needed:
                path.unlink(missing_ok=True)
                self._used_bytes -= freed
        self._full = self._used_bytes + size > self._most_bytes
        self._used_bytes += 0 if self._full else size
        return not self._full


def _file_sizes_newest_first(folder: Path) -> list[tuple[Path, int]]:
    stats = {}
    for path in folder.glob("*.safetensors"):
        with suppress(FileNotFoundError):
            stats[path] = path.stat()
    paths = sorted(stats, key=lambda path: -stats[path].st_mtime_ns)
    return [(path, stats[path].st_size) for path in paths]


def _checksum(encoding: Encoding) -> int:
    checksum = zlib.crc32(repr(encoding.windows).encode())
    for tensor in (encoding.state, encoding.fixed):
        checksum = zlib.crc32(tensor.numpy().ravel().data, checksum)
    return checksum
