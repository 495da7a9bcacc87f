"""Encodings on disk, so that each text goes through the backbone once."""

import hashlib
import json
import math
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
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
    """One memory-mapped file for each note. A file that is damaged is simply made again.

    Encodings can be turned back into text: keep `folder` as private as what it is given.
    """

    def __init__(self, folder: Path, encoder: Encoder, most_bytes: float = math.inf) -> None:
        self.folder = folder
        self.encoder = encoder
        self._most_bytes = most_bytes
        self._wanted: set[Path] = set()
        self._full = False

    def note(self, text: str) -> Encoding:
        return self._kept(text, lambda: self.encoder.note(text))

    def fill(self, texts: Sequence[str], progress: Progress) -> None:
        """Encode those of `texts` that are not here yet, as far as there is room."""
        paths = list(map(self._path, texts))
        self._wanted.update(paths)
        if missing := [text for text, path in zip(texts, paths, strict=True) if not path.exists()]:
            for text in track(missing, "encoding notes", progress):
                if not self._full:
                    self.note(text)

    def titles(self, titles: Sequence[str], progress: Progress) -> list[Encoding]:
        """An encoding of each title. Titles are short, so many share a file."""
        starts = range(0, len(titles), _TITLES_IN_A_FILE)
        groups = [list(titles[start : start + _TITLES_IN_A_FILE]) for start in starts]
        if missing := [group for group in groups if not self._path(group).exists()]:
            for group in track(missing, "encoding titles", progress):
                self._group(group)
        return [title for group in groups for title in self._group(group).apart()]

    def _group(self, titles: list[str]) -> Encoding:
        return self._kept(titles, lambda: self.encoder.titles(titles))

    def _path(self, subject: str | list[str]) -> Path:
        most = self.encoder.tokenizer.settings.most_tokens if isinstance(subject, str) else 0
        key = json.dumps([_FORMAT_VERSION, self.encoder.fingerprint, subject, *[most] * bool(most)])
        return self.folder / f"{hashlib.sha256(key.encode()).hexdigest()}.safetensors"

    def _kept(self, subject: str | list[str], encode: Callable[[], Encoding]) -> Encoding:
        path = self._path(subject)
        if (kept := _read(path)) is not None:
            return kept
        encoding = encode()
        tensors = {
            "state": encoding.state,
            "fixed": encoding.fixed,
            "windows": torch.tensor(encoding.windows),
            "checksum": torch.tensor(_checksum(encoding)),
        }
        if self._make_room(len(content := tensors_to_bytes(tensors))):
            with atomic_write(path) as stream:
                stream.write(content)
        return encoding

    def _make_room(self, size: int) -> bool:
        """The oldest files go, but none that this work needs: each epoch reads them all again."""
        if self._most_bytes == math.inf:
            return True
        while self._shelf.used + size > self._most_bytes and self._shelf.newest_first:
            path, freed = self._shelf.newest_first.pop()
            if path not in self._wanted:
                path.unlink(missing_ok=True)
                self._shelf.used -= freed
        self._full = self._shelf.used + size > self._most_bytes
        self._shelf.used += 0 if self._full else size
        return not self._full

    @cached_property
    def _shelf(self) -> "_Shelf":
        return _Shelf(self.folder)


class _Shelf:
    def __init__(self, folder: Path) -> None:
        found = []
        for path in folder.glob("*.safetensors"):
            with suppress(FileNotFoundError):
                found.append((path.stat(), path))
        found.sort(key=lambda one: -one[0].st_mtime_ns)
        self.newest_first = [(path, about.st_size) for about, path in found]
        self.used = sum(size for _, size in self.newest_first)


def _read(path: Path) -> Encoding | None:
    try:
        stored = safetensors.torch.load_file(path)
        encoding = Encoding(stored["state"], stored["fixed"], tuple(stored["windows"].tolist()))
        return encoding if _checksum(encoding) == stored["checksum"].item() else None
    except (FileNotFoundError, SafetensorError, KeyError):
        return None


def _checksum(encoding: Encoding) -> int:
    checksum = zlib.crc32(repr(encoding.windows).encode())
    for tensor in (encoding.state, encoding.fixed):
        checksum = zlib.crc32(tensor.numpy().ravel().data, checksum)
    return checksum
