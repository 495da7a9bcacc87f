"""Taking RTF and HTML out of a note's text, and leaving plain text with `<` and `>` as it is."""

import html
import re
import warnings
from collections.abc import Iterator
from html.entities import html5
from typing import Any

_RTF_START = "{\\rtf"
_RTF_BRACE = re.compile(r"\\.|([{}])", re.DOTALL)
_BLOCKS = (
    "address|article|blockquote|body|br|caption|center|dd|div|dl|dt|footer|h[1-6]|header|hr|html"
    "|li|ol|p|paragraph|pre|section|table|tr|ul"
)
_INLINE = (
    "a|abbr|b|big|code|col|colgroup|del|em|font|head|i|img|input|ins|label|link|mark|meta|s|script"
    "|small|span|strike|strong|style|sub|sup|tbody|td|tfoot|th|thead|title|tt|u|wbr"
)
# An attribute needs its value, or "a<b and c>d" would hold a tag.
_ATTRIBUTES = (
    r"""(?:\s+(?:[\w:-]++\s*=\s*(?:"[^"<]*+"|'[^'<]*+'|[^\s"'<>]++)"""
    r"|nowrap|noshade|checked|disabled|hidden))*+\s*/?>"
)
_SIGN_OF_HTML = re.compile(
    rf"</(?:{_BLOCKS}|{_INLINE}|o:p)>|<(?:br|p|div|li|html|body|img|span|font){_ATTRIBUTES}"
    "|<!doctype html",
    re.I,
)
_BLOCK_TAG = re.compile(rf"</?(?:{_BLOCKS}){_ATTRIBUTES}", re.I)
_TAG = re.compile(
    rf"</?([a-z][\w:-]*+){_ATTRIBUTES}|<(?:!--|!doctype|!\[if|!\[endif|\?xml)|<", re.I
)
_KNOWN_TAG = re.compile(rf"{_BLOCKS}|{_INLINE}|\w+:\w+", re.I)
_BLOCK = re.compile(_BLOCKS)
_ENTITY = re.compile(r"&(#\d{2,6};|#x[\da-f]{2,5};|\w{2,8};)", re.I)
# No note holds a zero, so it can mark where a line ends. In HTML a line break is only a space.
_LINE_END = "\0"


def without_markup(text: str) -> tuple[str, str | None]:
    """Return a text's words, and "RTF" or "HTML" if it held that. Damaged RTF is a ValueError."""
    if _RTF_START in text:
        return rtf_to_text(text), "RTF"
    if "<" in text and _SIGN_OF_HTML.search(text):
        return html_to_text(text, keep_lines=not _BLOCK_TAG.search(text)), "HTML"
    if "&" in text and (plain := _ENTITY.sub(_character, text)) != text:
        # An export may have escaped the tags too.
        return html_to_text(plain) if _SIGN_OF_HTML.search(plain) else plain, "HTML"
    return text, None


def _character(entity: re.Match[str]) -> str:
    return html.unescape(entity[0]) if entity[1][0] == "#" or entity[1] in html5 else entity[0]


def rtf_to_text(text: str) -> str:
    """Return the words of each RTF document in a text, with any plain text between them."""
    from striprtf import striprtf

    parts, end = [], 0
    while (start := text.find(_RTF_START, end)) >= 0:
        parts.append(text[end:start])
        end = _end_of_group(text, start)
        # The space stops the library from adding a link's address, and all up to the next link.
        document = text[start:end].replace("\\fldinst{", "\\fldinst {")
        try:
            parts.append(striprtf.rtf_to_text(document, errors="replace"))
        except (LookupError, TypeError, ValueError, OverflowError):
            raise ValueError("The RTF is damaged.") from None
    words = "\n".join(filter(None, (part.strip() for part in (*parts, text[end:]))))
    # RTF writes a character beyond 16 bits as two halves, which this joins.
    return words.encode("utf-16", "surrogatepass").decode("utf-16", "replace").replace("\0", "")


def _end_of_group(text: str, start: int) -> int:
    depth = 0
    for match in _RTF_BRACE.finditer(text, start):
        depth += {"{": 1, "}": -1, None: 0}[match[1]]
        if not depth:
            return match.end()
    return len(text)


def html_to_text(text: str, keep_lines: bool = False) -> str:
    """Return the text that a browser would show, with a line for each block.

    A `<` that starts no tag stays, as in `K <3.5` or `<NAME>`. With `keep_lines`, so do line ends.
    """
    from bs4 import BeautifulSoup, UnusualUsageWarning

    closed = {name.lower() for name in re.findall(r"</([\w:-]+)>", text)}

    def tag_or_text(match: re.Match[str]) -> str:
        name = (match[1] or "").lower()
        if match[0] == "<" or (name and name not in closed and not _KNOWN_TAG.fullmatch(name)):
            return html.escape(match[0], quote=False)
        # A browser breaks the line at a stray </br> or </p>, which the parser would drop.
        return f"{match[0]}<br>" if match[0].lower() in ("</br>", "</p>") else match[0]

    # The parser would take the T of "AT&T" for an entity's name.
    text = re.sub(r"&(?!#?\w+;)", "&amp;", _TAG.sub(tag_or_text, text))
    text = _ENTITY.sub(lambda m: m[0] if _character(m) != m[0] else f"&amp;{m[1]}", text)
    with warnings.catch_warnings(action="ignore", category=UnusualUsageWarning):
        page = BeautifulSoup(text, "html.parser", preserve_whitespace_tags={"[document]"})
    lines = "".join(_shown_strings(page, keep_lines)).split(_LINE_END)
    return "\n".join(filter(None, (" ".join(line.split()) for line in lines)))


def _shown_strings(page: Any, keep_lines: bool) -> Iterator[str]:
    """Walk the tree without recursion, since unclosed tags nest as deep as they are many."""
    from bs4.element import NavigableString, Tag

    waiting = [(page, keep_lines)]
    while waiting:
        node, in_pre = waiting.pop()
        if type(node) in (str, NavigableString):
            yield node.replace("\n", _LINE_END) if in_pre else node
        elif isinstance(node, Tag) and node.name not in ("title", "xml"):
            gap = _LINE_END if _BLOCK.fullmatch(node.name) else " " * (node.name in ("td", "th"))
            inside = (gap, *reversed(node.contents), gap)
            waiting += [(child, in_pre or node.name == "pre") for child in inside]
