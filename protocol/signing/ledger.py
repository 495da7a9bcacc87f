"""An entry of the coordinator's ledger, and the receipt that a node keeps of one."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, Self

from pydantic import AwareDatetime, Field

from protocol.errors import RefusedError
from protocol.files import append_line
from protocol.logs import log_event
from protocol.records import Digest, Record
from protocol.signing.signatures import Signature, Signer
from protocol.study.amendments import Action

INITIAL_HASH = "0" * 64

Event = (
    Literal["authority", "enrol", "revoke", "study", "train", "evaluate", "release", "adopt"]
    | Literal["average"]
    | Action
)


class LedgerEntry(Record):
    format_version: Literal[1, 2] = 2
    """An entry of version 1 has no signature, and nor has its job."""
    position: int
    previous: Digest
    time: AwareDatetime
    event: Event
    study: Digest | Literal[""]
    clinic: str | None
    """Or the member that the event is about."""
    checkpoint: Digest | Literal[""]
    """The one that the event made, or else the one that it met."""
    record: Digest
    """The digest of what the event stores, such as a finished job or an amendment."""
    signer: Digest | None = Field(None, exclude_if=lambda signer: signer is None)
    """The fingerprint of the member's signing key."""


class Receipt(Record):
    """The coordinator's word that its ledger has this entry, and so all that came before it.

    It tells nothing of the entry, which may be of another study.
    """

    format_version: Literal[1] = 1
    position: int = Field(ge=1)
    hash: Digest
    signature: Signature

    @classmethod
    def of(cls, entry: LedgerEntry, signer: Signer) -> Self:
        signature = signer.sign("entry", _place(entry.position, entry.digest))
        return cls(position=entry.position, hash=entry.digest, signature=signature)

    @property
    def sound(self) -> bool:
        return self.signature.covers("entry", _place(self.position, self.hash))

    def is_from(self, authority_key: str) -> bool:
        return self.signature.key == authority_key and self.sound


def _place(position: int, digest: str) -> str:
    return f"{position} {digest}"


RECEIPTS_FILE = "receipts.jsonl"
_LONGEST_LINE = 4096


class ReceiptLog:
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
                f"{self.path}: there is no such file. Name a node's folder, or its {RECEIPTS_FILE}."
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
