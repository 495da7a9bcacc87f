"""From bytes to text, in one pass, whatever the encoding."""

import codecs
import io
import re
from collections.abc import Generator, Iterator
from functools import partial

from sponge_core.errors import InputError
from sponge_core.tables.files import InputFile
from sponge_core.tables.limits import LONGEST_ROW
from sponge_core.tables.rows import TableInfo

CODE_PAGES = ("cp1252", "cp1251", "cp1253")

_CHUNK = 2**20
_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
    ((codecs.BOM_UTF8,), "utf-8"),
)


def chunks_of(
    file: InputFile, encoding: str | None, facts: TableInfo
) -> Generator[str, None, None]:
    """The text in pieces. A byte-order mark outranks `encoding`, which outranks a guess."""
    with file.open() as stream:
        start, decoder, lines = stream.peek(4096)[:4096], None, 0
        marked = next((name for marks, name in _MARKS if start.startswith(marks)), None)
        if known := marked or encoding or _wide(start):
            decoder = _decoder(known, facts)
        chunks = iter(partial(stream.read, _CHUNK), b"")
        try:
            for place, chunk in enumerate(chunks):
                if decoder is None and not chunk.isascii():
                    # All before it reads the same in any of them.
                    chunk += next(chunks, b"")
                    decoder = _decoder(_guess(chunk, facts), facts)
                text = decoder.decode(chunk) if decoder else chunk.decode("ascii")
                if "\0" in text:
                    line = lines + text.count("\n", 0, text.index("\0")) + 1
                    raise InputError(
                        f"{file}, line {line}: it holds a zero byte, so it is not text, or not in "
                        "the encoding that was taken. Set `encoding` (--encoding), or export it "
                        "again."
                    )
                lines += text.count("\n")
                yield text if place else text.removeprefix("\ufeff")
            if decoder:
                decoder.decode(b"", final=True)
        except UnicodeError as error:
            before = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
            line = lines + before.count(b"\n") + 1
            raise InputError(
                f"{file}, line {line}: the text here is not {facts.encoding}, so the file is cut "
                "off, mixes encodings or has another. Set `encoding` (--encoding), or save it as "
                "UTF-8."
            ) from None
        facts.encoding = facts.encoding or "utf-8"


def read_lines(file: InputFile, encoding: str | None, facts: TableInfo) -> Iterator[str]:
    """Each with its own ending: LF, CRLF or CR."""
    rest, count = "", 0
    for chunk in chunks_of(file, encoding, facts):
        lines = io.StringIO(rest + chunk, newline="").readlines()
        # The last may go on in the next chunk, even if only with the LF of its CRLF.
        rest = lines.pop() if lines else ""
        count += len(lines)
        yield from lines
        if len(rest) > LONGEST_ROW:
            raise InputError(
                f"{file}, line {count + 1}: it has over {LONGEST_ROW:,} characters, which is the "
                "limit. Check that the file is a table."
            )
    if rest:
        yield rest


def whole_text(file: InputFile, encoding: str | None, facts: TableInfo, longest: int) -> str:
    text = ""
    for chunk in chunks_of(file, encoding, facts):
        if len(text := text + chunk) > longest:
            raise InputError(
                f"{file}: it has over {longest:,} characters, which is the limit. Shorten it."
            )
    return text


def require_encoding(name: str) -> None:
    try:
        b"a".decode(name, "ignore")
    except (LookupError, ValueError):
        raise InputError(
            f"There is no encoding '{name}'. Try utf-8, utf-16, {', '.join(CODE_PAGES)}."
        ) from None


def _decoder(encoding: str, facts: TableInfo) -> codecs.IncrementalDecoder:
    require_encoding(encoding)
    facts.encoding = codecs.lookup(encoding).name
    return codecs.getincrementaldecoder(encoding)()


def _wide(start: bytes) -> str | None:
    """UTF-16 with no mark has a zero beside each letter of a header."""
    if re.match(rb"([^\0]\0){2}", start):
        return "utf-16-le"
    return "utf-16-be" if re.match(rb"(\0[^\0]){2}", start) else None


def _guess(sample: bytes, facts: TableInfo) -> str:
    as_utf8 = codecs.getincrementaldecoder("utf-8")("replace").decode(sample, len(sample) < _CHUNK)
    wrong = as_utf8.count("\ufffd") - sample.count("\ufffd".encode())
    right = len(as_utf8) - len(as_utf8.encode("ascii", "ignore")) - wrong
    # Mostly UTF-8 is UTF-8 with damage, which must be named and not read as something else.
    if wrong <= right:
        return "utf-8"
    from charset_normalizer import from_bytes

    facts.guessed = True
    if not re.search(rb"[\xc0-\xff]{3}", sample):
        return CODE_PAGES[0]
    around = b" ".join(re.findall(rb"[\x80-\xff][^\n]{0,200}", sample)[:200])
    best = from_bytes(around, cp_isolation=list(CODE_PAGES), threshold=1).best()
    return best.encoding if best else CODE_PAGES[0]
