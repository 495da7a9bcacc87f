"""A file to read, whether it lies on disk, in a zip archive or in standard input."""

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
from sponge_core.tables.limits import MOST_EXPANSION, expands_too_far

STANDARD_INPUT = "-"

_BUFFER = 2**18


@dataclass(frozen=True)
class InputFile:
    """It can be read again and again."""

    name: str
    """For messages."""
    place: PurePosixPath
    """Within its folder or archive."""
    opener: Callable[[], IO[bytes]]

    def __str__(self) -> str:
        return self.name

    @classmethod
    def at(cls, path: Path, place: PurePosixPath | None = None) -> Self:
        if str(path) == STANDARD_INPUT:
            return cls(
                "standard input", PurePosixPath(STANDARD_INPUT), _standard_input(sys.stdin.buffer)
            )
        place = place or PurePosixPath(path.name)
        if path.is_fifo() or path.is_char_device():
            with path.open("rb") as pipe:
                return cls(str(path), place, _spooled(pipe))
        return cls(str(path), place, lambda: path.open("rb"))

    @property
    def suffix(self) -> str:
        """In lower case, and before any `.gz`."""
        return PurePosixPath(self.place.name.lower().removesuffix(".gz")).suffix

    @property
    def stem(self) -> str:
        name = self.place.name
        return PurePosixPath(name[:-3] if name.lower().endswith(".gz") else name).stem

    @contextmanager
    def open(self) -> Iterator[io.BufferedReader]:
        """Its content, unpacked if it is gzipped, whatever its name."""
        try:
            with ExitStack() as stack:
                raw: Any = stack.enter_context(self.opener())
                stream = raw if isinstance(raw, io.BufferedReader) else io.BufferedReader(raw)
                if stream.peek(2)[:2] == b"\x1f\x8b":
                    stream = io.BufferedReader(_Gunzipped(stream, self.name), _BUFFER)
                yield stream
        except FileNotFoundError:
            raise InputError(f"{self}: there is no such file. Check the path.") from None
        except (gzip.BadGzipFile, EOFError, zlib.error, zipfile.BadZipFile):
            raise InputError(f"{self}: it is damaged or cut off. Copy it again.") from None
        except OSError as error:
            raise InputError(f"{self}: {error.strerror}. Name a file that can be read.") from None

    @contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        """For a format that is read from its end."""
        with self.open() as stream:
            if not isinstance(stream.raw, _Gunzipped):
                yield stream
                return
            with tempfile.TemporaryFile() as copy:
                shutil.copyfileobj(stream, copy)
                copy.seek(0)
                yield copy


def list_files(path: Path) -> list[InputFile]:
    """All of a folder or a zip archive but hidden files, in order of name; or else the one file."""
    if path.is_dir():
        places = (PurePosixPath(one.relative_to(path)) for one in path.rglob("*") if one.is_file())
        files = [InputFile.at(path / place, place) for place in places]
    elif path.suffix.lower() == ".zip" and path.is_file():
        files = _members(path)
    elif path.exists() or str(path) == STANDARD_INPUT:
        return [InputFile.at(path)]
    else:
        raise InputError(f"{path}: there is no such file or folder. Check the path.")
    shown = (
        f for f in files if not any(p.startswith((".", "__MACOSX", "~$")) for p in f.place.parts)
    )
    return sorted(shown, key=lambda file: file.place)


def require_modest(name: object, packed: int, unpacked: int) -> None:
    if expands_too_far(packed, unpacked):
        raise InputError(
            f"{name}: it expands to over {MOST_EXPANSION} times its size, which is the limit. If "
            "it is sound, unpack it or save it as plain CSV."
        )


def _members(path: Path) -> list[InputFile]:
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, NotImplementedError, UnicodeError):
        raise InputError(f"{path}: it is damaged or cut off. Copy it again.") from None
    members = [member for member in archive.infolist() if not member.is_dir()]
    require_modest(path, path.stat().st_size, sum(member.file_size for member in members))
    if any(m.flag_bits & 1 or m.compress_type not in (0, zipfile.ZIP_DEFLATED) for m in members):
        raise InputError(f"{path}: it is encrypted, or packed in a rare way. Unpack it first.")
    return [
        InputFile(f"{path}/{one.filename}", PurePosixPath(one.filename), partial(archive.open, one))
        for one in members
    ]


@lru_cache(maxsize=1)
def _standard_input(stream: IO[bytes]) -> Callable[[], IO[bytes]]:
    return _spooled(stream)


def _spooled(stream: IO[bytes]) -> Callable[[], IO[bytes]]:
    """The copy has no name, so no one else can open it and no kill can leave it behind."""
    copy = tempfile.TemporaryFile()  # noqa: SIM115 (it lasts as long as the function)
    shutil.copyfileobj(stream, copy)
    copy.flush()

    def reopen() -> IO[bytes]:
        os.lseek(copy.fileno(), 0, os.SEEK_SET)
        return open(copy.fileno(), "rb", closefd=False)

    return reopen


class _Gunzipped(io.RawIOBase):
    def __init__(self, packed: io.BufferedReader, name: str) -> None:
        self._packed, self._name = packed, name
        self._stream = gzip.GzipFile(fileobj=packed)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._stream.readinto(buffer)
        require_modest(self._name, self._packed.tell(), self._stream.tell())
        return count
