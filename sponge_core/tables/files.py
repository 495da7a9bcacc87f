"""Opening an input file (on disk, gzipped, zipped or standard input) and decoding its text."""

import codecs
import gzip
import io
import os
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO, Any, Self

from sponge_core.errors import InputError
from sponge_core.tables.rows import LONGEST_ROW, TableInfo

STANDARD_INPUT = "-"
# A packed file may expand to `FREE_EXPANSION` bytes plus `MOST_EXPANSION` times its own size.
FREE_EXPANSION = 64 * 2**20
MOST_EXPANSION = 200
# Lines are counted as they are unpacked, which refuses a bomb long before its rows are parsed.
FREE_LINES, MOST_LINES_A_BYTE = 2_000_000, 20

_HIDDEN = (".", "__MACOSX", "~$")
CODE_PAGES = ("cp1252", "cp1251", "cp1253")
_WIDE_ENCODINGS = ["utf_16_le", "utf_16_be", "utf_32_le", "utf_32_be"]
_CHUNK = 2**18


@dataclass(frozen=True)
class InputFile:
    """A file that can be opened any number of times, even if it came through a pipe."""

    name: str
    """What messages call the file."""
    place: PurePosixPath
    """The file's path within its folder or archive."""
    opener: Callable[[], IO[bytes]]
    packed_bytes: int | None = None
    """The bytes that the file takes in its zip archive, if it is in one."""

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

    def stored_bytes(self) -> int:
        """Return the file's size as it is stored, before any unpacking."""
        if self.packed_bytes is not None:
            return self.packed_bytes
        with self.opener() as raw:
            return raw.seek(0, os.SEEK_END)

    @contextmanager
    def open(self) -> Iterator[io.BufferedReader]:
        """Open the file's bytes, unpacked if they are gzipped, whatever the file's name."""
        try:
            with ExitStack() as stack:
                raw: Any = stack.enter_context(self.opener())
                stream = raw if isinstance(raw, io.BufferedReader) else io.BufferedReader(raw)
                if stream.peek(2)[:2] == b"\x1f\x8b":
                    raw = _LimitedGzip(self.name, "rb", fileobj=stream)
                    stream = io.BufferedReader(raw, 2**18)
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
        InputFile(
            f"{path}/{m.filename}",
            PurePosixPath(m.filename),
            partial(archive.open, m),
            m.compress_size,
        )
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


class _LimitedGzip(gzip.GzipFile):
    """A stream that unpacks gzip, and stops as soon as the content expands too far."""

    fileobj: Any
    _lines = 0

    def readinto(self, buffer: Any) -> int:
        """Fill `buffer` with unpacked bytes, and return their number."""
        count = super().readinto(buffer)
        limit_expansion(self.name, self.fileobj.tell(), self.tell())
        self._lines += bytes(buffer[:count]).count(b"\n")
        if self._lines > FREE_LINES + MOST_LINES_A_BYTE * self.fileobj.tell():
            raise InputError(
                f"{self.name}: it expands to over {MOST_LINES_A_BYTE} lines for each of its bytes, "
                "which is the limit. If it is sound, unpack it."
            )
        return count


# No text holds a zero byte, so decoding bad bytes to one marks the line that they are on.
codecs.register_error("sponge.zero", lambda error: ("\0", error.end))


def read_chunks(
    file: InputFile, encoding: str | None, info: TableInfo, code_pages: Sequence[str] = CODE_PAGES
) -> Iterator[str]:
    """Yield a file's text in chunks of whole lines, and record its encoding in `info`.

    A byte-order mark outranks `encoding`, which outranks detection among Unicode's encodings and
    `code_pages`. Only a line of over `LONGEST_ROW` characters is cut between two chunks.
    """
    from charset_normalizer.utils import identify_sig_or_bom

    with file.open() as stream:
        marked, _ = identify_sig_or_bom(stream.peek(4))
        chosen = marked or encoding or _guess_encoding(_sample(stream), code_pages)
    require_encoding(chosen)
    info.encoding = codecs.lookup(chosen).name
    info.guessed = not encoding and chosen in code_pages
    with file.open() as stream, io.TextIOWrapper(stream, chosen, "sponge.zero", "") as text:
        line = 1
        while chunk := text.read(_CHUNK) + text.readline(LONGEST_ROW + 1):
            readable, zero, _ = chunk.partition("\0")
            line += readable.count("\n")
            if zero:
                raise InputError(
                    f"{file}, line {line}: the text here is not {info.encoding}, or holds a zero "
                    "byte. The file is cut off, mixes encodings or has another. Set `encoding` "
                    "(--encoding), or save it as UTF-8."
                )
            yield chunk.removeprefix("\ufeff")


def split_lines(file: InputFile, chunks: Iterable[str]) -> Iterator[str]:
    """Yield the lines of a file's chunks, each with its own ending: LF, CRLF or CR."""
    count = 0
    for chunk in chunks:
        lines = io.StringIO(chunk, newline="").readlines()
        count += len(lines)
        if lines and len(lines[-1]) > LONGEST_ROW:
            raise InputError(
                f"{file}, line {count}: it has over {LONGEST_ROW:,} characters, which is the "
                "limit. Check that the file is a table."
            )
        yield from lines


def read_lines(file: InputFile, encoding: str | None, info: TableInfo) -> Iterator[str]:
    """Yield a file's lines, and record its encoding in `info`."""
    return split_lines(file, read_chunks(file, encoding, info))


def read_text(file: InputFile, encoding: str | None, info: TableInfo, longest: int) -> str:
    """Return a file's whole text, which may have at most `longest` characters."""
    text = ""
    for chunk in read_chunks(file, encoding, info):
        text += chunk
        if len(text) > longest:
            raise InputError(
                f"{file}: it has over {longest:,} characters, which is the limit. Shorten it."
            )
    return text


def require_encoding(name: str) -> None:
    """Refuse a name that is not one of Python's text encodings."""
    try:
        b"a".decode(name, "ignore")
    except (LookupError, ValueError):
        raise InputError(
            f"There is no encoding '{name}'. Try utf-8, utf-16, {', '.join(CODE_PAGES)}."
        ) from None


def _sample(stream: io.BufferedReader) -> bytes:
    """Return a stream's start, and its first 16 KiB that are not ASCII, however late they come.

    ASCII is left out in pieces of 64 bytes, which keeps the words around an accent, and the
    alignment of UTF-16 and UTF-32.
    """
    start = stream.read(64)
    for block in iter(partial(stream.read, _CHUNK), b""):
        if not block.isascii():
            block += stream.read(_CHUNK)
            pieces = (block[at : at + 64] for at in range(0, len(block), 64))
            return start + b"".join(islice((p for p in pieces if not p.isascii()), 256))
    return start


def _guess_encoding(sample: bytes, code_pages: Sequence[str]) -> str:
    """Return the usual encoding in which `sample` looks most like text in some language."""
    from charset_normalizer import from_bytes

    if sample.isascii() and b"\0" not in sample:
        return "utf_8"
    # A code page reads any bytes. So text that starts or ends as UTF-8 is held to UTF-8, and its
    # damage is reported and not read as wrong letters.
    words = re.findall(rb"[\x80-\xff]+(?: [\x80-\xff]+)?", sample.partition(b"\0")[0])
    if any(w.decode(errors="ignore").encode() == w for w in words[:1] + words[-1:]):
        return "utf_8"
    # Only UTF-16 and UTF-32 put zero bytes in text, and only Cyrillic and Greek three letters in
    # a row beyond ASCII. Offered all code pages, the library takes a short note's `è` for `и`.
    code_pages = code_pages if re.search(rb"[\xc0-\xff]{3}", sample) else code_pages[:1]
    usual = _WIDE_ENCODINGS if b"\0" in sample else ["utf_8", *code_pages]
    matches = from_bytes(sample, cp_isolation=usual, threshold=1, steps=1, chunk_size=len(sample))
    best = matches.best()
    # Several code pages may read the sample alike, and then the most usual one is named.
    return next((name for name in usual if best and name in best.could_be_from_charset), "utf_8")
