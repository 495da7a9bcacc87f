"""Reading a FHIR document's text from its attachments: inline, in a Binary, or in a file."""

import base64
import io
import re
from functools import partial
from pathlib import PurePosixPath
from typing import IO, NamedTuple
from urllib.parse import unquote

from sponge_core.data.importers.base import ImportRequest
from sponge_core.data.importers.fhir.references import Index, link_of
from sponge_core.data.importers.fhir.resources import Element, Resource, json_files
from sponge_core.data.markup import html_to_text, rtf_to_text
from sponge_core.tables.files import InputFile, read_text
from sponge_core.tables.rows import LONGEST_ROW, TableInfo

# Each media type that is read, the best first, with the format that it stands for.
_FORMATS = {
    "text/plain": "text",
    "text/markdown": "text",
    "text/html": "HTML",
    "application/xhtml+xml": "HTML",
    "text/rtf": "RTF",
    "application/rtf": "RTF",
}
_CONVERTERS = {"HTML": html_to_text, "RTF": rtf_to_text}
_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w:.-]+)""", re.IGNORECASE)
_DATA_URL = re.compile(r"data:([^,]*);base64,(.*)", re.DOTALL)

_NO_TEXT = "Documents with no plain text or HTML in the export"
_DAMAGED = "Attachments that cannot be decoded"


class Text(NamedTuple):
    """The text of a document or of one of its attachments."""

    words: str
    format: str
    language: str


class Attachments:
    """Reads documents' texts. The text of Binaries waits in `spool`, a file, to spare memory."""

    def __init__(self, request: ImportRequest, index: Index, spool: IO[bytes]) -> None:
        self._request, self._tally, self._index = request, request.tally, index
        self._spool = spool
        self._binaries: dict[str, tuple[str, int, int]] = {}
        """The content type of each Binary, and the start and length of its data in the spool."""
        of_resources = set(json_files(request))
        self._files = {str(f.place): f for f in request.files if f not in of_resources}
        self._unread = set(self._files)

    def add_binary(self, binary: Resource) -> None:
        """Keep a Binary's data until a document asks for it, unless it cannot be text."""
        content_type, data = (
            str(binary.content.get("contentType") or ""),
            binary.content.get("data"),
        )
        is_current = not self._index.fault_of(binary.key, binary.version)
        if data and is_current and _media_type(content_type) in (*_FORMATS, ""):
            start = self._spool.seek(0, io.SEEK_END)
            self._binaries[binary.key] = content_type, start, self._spool.write(data.encode())

    def text(self, document: Resource) -> Text | None:
        """Return a document's text, or count it as left out and return None.

        Attachments of one format and language are the parts of a text. Others repeat it.
        """
        attachments = document.at("content.attachment")
        texts, damaged = self._texts(attachments, document)
        if not texts:
            self._tally.leave_out(_NO_TEXT, count=not damaged)
            return None
        formats = list(_FORMATS.values())
        best = min(texts, key=lambda text: (not text.words.strip(), formats.index(text.format)))
        parts = [t.words for t in texts if (t.format, t.language) == (best.format, best.language)]
        further = len(attachments) - len(parts) - damaged
        self._tally.leave_out("Further formats or languages of an imported document", count=further)
        if best.format in _CONVERTERS:
            self._tally.record_markup(best.format)
        return best._replace(words="\n\n".join(parts))

    def count_unread(self) -> None:
        """Count the files that are neither JSON nor an attachment, such as XML."""
        self._tally.leave_out("Files that are not JSON", count=len(self._unread))

    def _texts(self, attachments: list[Element], document: Resource) -> tuple[list[Text], int]:
        """Return the distinct texts of a document's attachments, and how many were damaged."""
        texts, damaged = [], 0
        for attachment in attachments:
            try:
                texts.append(self._read(attachment, document))
            except ValueError:
                damaged += 1
        if damaged and not self._tally.left_out[_DAMAGED]:
            self._tally.warn(
                f"{document.where}: an attachment is not base64, or not in the charset or format "
                "of its contentType, and was left out. Export it again."
            )
        self._tally.leave_out(_DAMAGED, count=damaged)
        return list(dict.fromkeys(filter(None, texts))), damaged

    def _read(self, attachment: Element, document: Resource) -> Text | None:
        """Return an attachment's text, or None if it has none. Raise ValueError if damaged."""
        declared, (stored, data) = (
            attachment.get("contentType") or "",
            self._data(attachment, document),
        )
        media_type = _media_type(stored) or _media_type(declared) or "text/plain"
        if not data or media_type not in _FORMATS:
            return None
        file = data if isinstance(data, InputFile) else _decoded(data)
        with file.open() as stream:
            if (start := stream.read(1024)).startswith(b"%PDF"):
                return None
        text_format = _FORMATS[media_type]
        in_markup = start.decode("ascii", "ignore") if text_format == "HTML" else ""
        charset = _CHARSET.search(f"{stored} {declared} {in_markup}")
        encoding, info = charset[1] if charset else self._request.reading.encoding, TableInfo()
        words = read_text(file, encoding, info, LONGEST_ROW)
        self._tally.record_format(info)
        language = attachment.get("language") or document.content.get("language") or ""
        convert = _CONVERTERS.get(text_format, str)
        return Text(convert(words), text_format, language.lower().replace("_", "-").split("-")[0])

    def _data(self, attachment: Element, document: Resource) -> tuple[str, str | InputFile]:
        """Return the content type stored with an attachment's data, and its base64 or its file."""
        url = attachment.get("url") or ""
        if attachment.get("data"):
            return "", attachment["data"]
        if inline := _DATA_URL.fullmatch(url):
            return inline[1], inline[2]
        for key in self._index.resolve(link_of({"reference": url}, document), ["Binary"]):
            if key in self._binaries:
                content_type, start, length = self._binaries[key]
                self._spool.seek(start)
                return content_type, self._spool.read(length).decode()
        # A bulk client may download each attachment, and put its path in place of the URL.
        if (place := str(PurePosixPath(unquote(url)))) in self._files:
            self._unread.discard(place)
            return "", self._files[place]
        return "", ""


def _decoded(data: str) -> InputFile:
    content = base64.b64decode("".join(data.split()), validate=True)
    # Windows ends RTF with a zero byte.
    content = content.rstrip(b"\0") if content.startswith(b"{\\rtf") else content
    return InputFile("attachment", PurePosixPath(), partial(io.BytesIO, content))


def _media_type(content_type: str) -> str:
    media_type = content_type.partition(";")[0].strip().lower()
    return "" if media_type == "application/octet-stream" else media_type
