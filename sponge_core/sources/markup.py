"""The words of an HTML document."""

import re
from html.parser import HTMLParser

_HIDDEN = ("script", "style", "title")
_BLOCKS = re.compile(r"p|div|br|li|tr|h[1-6]|pre|table|section|blockquote|d[dt]|hr")


class _Words(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._within: str | None = None

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._within = tag if tag in (*_HIDDEN, "pre") else self._within
        self._part(tag)

    def handle_endtag(self, tag: str) -> None:
        self._within = None if tag == self._within else self._within
        self._part(tag)

    def handle_data(self, data: str) -> None:
        if self._within not in _HIDDEN:
            self.parts.append(data if self._within else re.sub(r"\s+", " ", data))

    def _part(self, tag: str) -> None:
        self.parts.append("\n" if _BLOCKS.fullmatch(tag) else " " * (tag in ("td", "th")))


def text_of_html(html: str) -> str:
    words = _Words()
    words.feed(html)
    words.close()
    lines = (" ".join(line.split()) for line in "".join(words.parts).split("\n"))
    return "\n".join(filter(None, lines))
