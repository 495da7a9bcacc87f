"""Keeps printed text from steering a terminal, by writing its control characters as escapes.

The escapes are JSON's, such as `\\u001b`, so a line of JSON keeps its meaning.
"""

import re
from collections.abc import Iterable
from typing import Any, TextIO

# The C0 and C1 controls but for tab and line ends, and Unicode's bidirectional embeddings,
# overrides and isolates, which reorder the rest of a line.
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]|\r(?!\n)")
_CONTROL_OR_BREAK = re.compile(rf"{_CONTROL.pattern}|[\t\n\r]")


def printable(text: str) -> str:
    """Return `text` with its control characters escaped. Tabs and line ends stay."""
    return _CONTROL.sub(_escape, text)


def one_line(text: str) -> str:
    """Return `text` with its control characters escaped, tabs and line ends too."""
    return _CONTROL_OR_BREAK.sub(_escape, text)


def _escape(control: re.Match[str]) -> str:
    return f"\\u{ord(control[0]):04x}"


class EscapingStream:
    """A text stream that makes all that is written to it `printable`, and passes it on."""

    def __init__(self, stream: TextIO) -> None:
        self.unescaped = unescaped(stream)
        self.has_escaped = False

    def write(self, text: str) -> int:
        """Write `text`, and return its length."""
        self.unescaped.write(shown := printable(text))
        self.has_escaped |= shown != text
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        """Write each of `lines`."""
        for line in lines:
            self.write(line)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.unescaped, name)


def unescaped(stream: TextIO) -> TextIO:
    """Return the stream behind an `EscapingStream`, for a progress bar, which moves the cursor."""
    return stream.unescaped if isinstance(stream, EscapingStream) else stream
