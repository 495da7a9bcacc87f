"""Opening an input file, whether it is on disk, gzipped, in a zip archive or standard input."""

import gzip
import io
import os
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, Self

from sponge_core.errors import InputError

STANDARD_INPUT = "-"
# A packed file may expand to `FREE_EXPANSION` bytes plus `MOST_EXPANSION` times its own size.
FREE_EXPANSION = 64 * 2**20
MOST_EXPANSION = 200

_HIDDEN = (".", "__MACOSX", "~$")


@dataclass(frozen=True)
class InputFile:
    """A file that can be opened any number of times, even if it came through a pipe."""

    name: str
    """What messages call the file."""
    place: PurePosixPath
    """The file's path within its folder or archive."""
    opener: Callable[[], IO[bytes]]

    def __str__(self) -> str:
        return self.name

    @classmethod
    def at(cls, path: Path, place: PurePosixPath | None = None) -> Self:
        """Return the file at `path`. The path `-` is standard input."""
        place = place or PurePosixPath(path.name)
        if str(path) == STANDARD_INPUT:
            return cls("standard input", place, _spool_once(sys.stdin.buffer))
        if path.is_fifo() or path.is_char_device():
            with path.open("rb") as pipe:
                return cls(str(path), place, _spool(pipe))
        return cls(str(path), place, lambda: path.open("rb"))

    @property
    def suffix(self) -> str:
        """The file's extension in lower case, ignoring any `.gz`."""
        return PurePosixPath(self.place.name.lower().removesuffix(".gz")).suffix

    @property
    def stem(self) -> str:
        """The file's name without its extension and any `.gz`."""
        name = self.place.name
        return PurePosixPath(name[:-3] if name.lower().endswith(".gz") else name).stem

    @contextmanager
    def open(self) -> Iterator[io.BufferedReader]:
        """Open the file's bytes, unpacked if they are gzipped, whatever the file's name."""
        try:
            with ExitStack() as stack:
                raw: Any = stack.enter_context(self.opener())
                stream = raw if isinstance(raw, io.BufferedReader) else io.BufferedReader(raw)
                if stream.peek(2)[:2] == b"\x1f\x8b":
                    stream = io.BufferedReader(_LimitedGzip(stream, self.name), 2**18)
                yield stream
        except FileNotFoundError:
            raise InputError(f"{self}: there is no such file. Check the path.") from None
        except (gzip.BadGzipFile, EOFError, zlib.error, zipfile.BadZipFile):
            raise InputError(f"{self}: it is damaged or cut off. Copy it again.") from None
        except OSError as error:
            raise InputError(f"{self}: {error.strerror}. Name a file that can be read.") from None

    @contextmanager
    def open_seekable(self) -> Iterator[IO[bytes]]:
        """Open the file for random access, which xlsx and Parquet need."""
        with self.open() as stream:
            if not isinstance(stream.raw, _LimitedGzip):
                yield stream
                return
            with tempfile.TemporaryFile() as copy:
                shutil.copyfileobj(stream, copy)
                copy.seek(0)
                yield copy


def list_files(path: Path) -> list[InputFile]:
    """Return the visible files of a folder or zip archive, sorted, or else the file itself."""
    if path.is_dir():
        paths = filter(Path.is_file, path.rglob("*"))
        files = [InputFile.at(inner, PurePosixPath(inner.relative_to(path))) for inner in paths]
    elif path.suffix.lower() == ".zip" and path.is_file():
        files = _zip_members(path)
    elif path.exists() or str(path) == STANDARD_INPUT:
        return [InputFile.at(path)]
    else:
        raise InputError(f"{path}: there is no such file or folder. Check the path.")
    visible = (f for f in files if not any(part.startswith(_HIDDEN) for part in f.place.parts))
    return sorted(visible, key=lambda file: file.place)


def limit_expansion(name: object, packed_bytes: int, unpacked_bytes: int) -> None:
    """Refuse a file that unpacks to far more than its size, as a decompression bomb does."""
    if unpacked_bytes > FREE_EXPANSION + MOST_EXPANSION * packed_bytes:
        raise InputError(
            f"{name}: it expands to over {MOST_EXPANSION} times its size, which is the limit. If "
            "it is sound, unpack it or save it as plain CSV."
        )


def _zip_members(path: Path) -> list[InputFile]:
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, NotImplementedError, UnicodeError):
        raise InputError(f"{path}: it is damaged or cut off. Copy it again.") from None
    members = [member for member in archive.infolist() if not member.is_dir()]
    limit_expansion(path, path.stat().st_size, sum(member.file_size for member in members))
    if any(m.flag_bits & 1 or m.compress_type not in (0, zipfile.ZIP_DEFLATED) for m in members):
        raise InputError(f"{path}: it is encrypted, or packed in a rare way. Unpack it first.")
    return [
        InputFile(f"{path}/{m.filename}", PurePosixPath(m.filename), partial(archive.open, m))
        for m in members
    ]


def _spool(pipe: IO[bytes]) -> Callable[[], IO[bytes]]:
    """Copy a pipe to a temporary file, and return a function that opens the copy.

    The copy has no name, so nobody else can open it and a killed process cannot leave it behind.
    """
    copy = tempfile.TemporaryFile()  # noqa: SIM115 (it lasts as long as `reopen`)
    shutil.copyfileobj(pipe, copy)
    copy.flush()

    def reopen() -> IO[bytes]:
        os.lseek(copy.fileno(), 0, os.SEEK_SET)
        return open(copy.fileno(), "rb", closefd=False)

    return reopen


_spool_once = lru_cache(maxsize=1)(_spool)


class _LimitedGzip(io.RawIOBase):
    """A stream that unpacks gzip, and stops as soon as the content expands too far."""

    def __init__(self, packed: io.BufferedReader, name: str) -> None:
        self._packed, self._name = packed, name
        self._stream = gzip.GzipFile(fileobj=packed)

    def readable(self) -> bool:
        """Tell `io.BufferedReader` that it may read this stream."""
        return True

    def readinto(self, buffer: Any) -> int:
        """Fill `buffer` with unpacked bytes, and return their number."""
        count = self._stream.readinto(buffer)
        limit_expansion(self._name, self._packed.tell(), self._stream.tell())
        return count
