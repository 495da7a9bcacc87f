"""Encodings on disk, so that each text goes through the backbone once."""

import hashlib
import json
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError

from sponge_core.files import replacing
from sponge_core.model.encoder import Encoder
from sponge_core.model.encoding import Encoding
from sponge_core.model.tensors import to_bytes
from sponge_core.progress import Progress, track

_FORMAT_VERSION = 1
_TITLES_IN_A_FILE = 512


class EncodingCache:
    """One memory-mapped file for each note. A file that is damaged is simply made again.

    Encodings can be turned back into text: keep `folder` as private as what it is given.
    """

    def __init__(self, folder: Path, encoder: Encoder) -> None:
        self.folder = folder
        self.encoder = encoder

    def note(self, text: str) -> Encoding:
        return self._kept(text, lambda: self.encoder.note(text))

    def fill(self, texts: Sequence[str], progress: Progress) -> None:
        """Encode those of `texts` that are not here yet."""
        if missing := [text for text in texts if not self._path(text).exists()]:
            for text in track(missing, "encoding notes", progress):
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
        key = json.dumps([_FORMAT_VERSION, self.encoder.fingerprint, subject])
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
        with replacing(path) as stream:
            stream.write(to_bytes(tensors))
        return encoding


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
        checksum = zlib.crc32(tensor.numpy().data, checksum)
    return checksum
