"""A node's file of receipts: one JSON object a line, oldest first."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from protocol.errors import RefusedError
from protocol.events import log_event
from protocol.ledger import Receipt
from protocol.store import append_line

FILE_NAME = "receipts.jsonl"
_LONGEST_LINE = 4096


class Receipts:
    """Each is kept. A coordinator that rewrote its ledger could otherwise replace the evidence."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._last: Receipt | None = None

    def keep(self, receipt: Receipt, authority_key: str) -> None:
        if self._last is None and self.path.exists():
            with suppress(RefusedError):
                self._last = self.read()[-1]
        if (last := self._last) and (last.position, last.hash) == (receipt.position, receipt.hash):
            return
        if not receipt.is_from(authority_key):
            raise RefusedError("A receipt was refused: this node's coordinator did not sign it.")
        if last and receipt.position <= last.position:
            log_event("ledger_went_back", logging.WARNING, was=last.position, now=receipt.position)
        append_line(self.path, receipt.canonical())
        self._last = receipt

    def read(self) -> list[Receipt]:
        if not self.path.is_file():
            raise RefusedError(
                f"{self.path}: there is no such file. Name a node's folder, or its {FILE_NAME}."
            )
        if not (receipts := list(self._parsed())):
            raise RefusedError(f"{self.path} holds no receipt. Ask the node's hospital for a copy.")
        return receipts

    def _parsed(self) -> Iterator[Receipt]:
        with self.path.open("rb") as stream:
            for number, line in enumerate(iter(lambda: stream.readline(_LONGEST_LINE), b""), 1):
                line = line.removeprefix(b"\xef\xbb\xbf").strip()
                # A power cut leaves the start of a line, which has none of the closing braces.
                if line and not (line.startswith(b'{"') and b"}" not in line):
                    yield Receipt.parse(line, f"{self.path}, line {number},")
