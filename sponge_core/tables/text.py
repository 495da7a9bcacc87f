"""Decoding an input file as text. charset-normalizer detects the encoding."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from math import inf

from sponge_core.errors import InputError
from sponge_core.tables.files import InputFile
from sponge_core.tables.rows import LONGEST_ROW, TableInfo

CODE_PAGES = ("cp1252", "cp1251", "cp1253")
_CHUNK = 2**18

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
        chosen = marked or encoding or _detect_encoding(_sample(stream), code_pages)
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


def _detect_encoding(sample: bytes, code_pages: Sequence[str]) -> str:
    """Return the usual encoding in which `sample` looks most like text in some language."""
    from charset_normalizer import CharsetMatch, from_bytes

    if sample.isascii() and b"\0" not in sample:
        return "utf_8"
    # A code page reads any bytes. So text that starts or ends as UTF-8 is held to UTF-8, and its
    # damage is reported and not read as wrong letters.
    words = re.findall(rb"[\x80-\xff]+(?: [\x80-\xff]+)?", sample.partition(b"\0")[0])
    if any(w.decode(errors="ignore").encode() == w for w in words[:1] + words[-1:]):
        return "utf_8"
    usual = ["utf_8", *code_pages, "utf_16_le", "utf_16_be", "utf_32_le", "utf_32_be"]

    def rank(match: CharsetMatch) -> tuple[float, int]:
        # The library's own order barely weighs the language, and takes Italian `è` for `и`.
        penalty = match.chaos - match.coherence / 4
        return penalty, min(map(usual.index, match.could_be_from_charset))

    matches = from_bytes(sample, chunk_size=len(sample), threshold=inf, cp_isolation=usual)
    ranks = [rank(m) for m in matches if m.encoding not in code_pages or b"\0" not in sample]
    return usual[min(ranks)[1]] if ranks else "utf_8"
