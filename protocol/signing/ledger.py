"""Entries of the coordinator's hash-chained ledger, and the receipts that nodes keep of them."""

import logging
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Literal, Self

from pydantic import AwareDatetime, Field

from protocol.config.validation import is_unset
from protocol.errors import RefusedError
from protocol.files import append_line
from protocol.logs import log_event
from protocol.records import Digest, Record, canonical_json
from protocol.signing.signatures import Signature, Signer
from protocol.study.study import Action

INITIAL_HASH = "0" * 64
RECEIPTS_FILE = "receipts.jsonl"

_LONGEST_LINE = 4096

_MemberEvent = Literal["authority", "enrol", "revoke"]
Event = Literal[_MemberEvent, "study", "train", "evaluate", "release", "adopt", "average", Action]


class LedgerEntry(Record):
    """One event in the ledger, chained to the entry before it by that entry's digest."""

    format_version: Literal[1, 2] = 2
    """An entry of version 1 has no signature, and nor has its job."""
    position: int
    previous: Digest
    time: AwareDatetime
    event: Event
    study: Digest | Literal[""]
    clinic: str | None
    """The clinic, or other member, that the event is about."""
    checkpoint: Digest | Literal[""]
    """The checkpoint that the event made, or else the checkpoint that the event is about."""
    record: Digest
    """The digest of what the event stores, such as a finished job or an amendment."""
    signer: Digest | None = Field(None, exclude_if=is_unset)
    """The fingerprint of the member's signing key."""


class Receipt(Record):
    """The coordinator's signed statement that its ledger has an entry, and so all earlier entries.

    A receipt reveals nothing of the entry's content, which may be of another study.
    """

    format_version: Literal[1] = 1
    position: int = Field(ge=1)
    hash: Digest
    signature: Signature
    time: AwareDatetime | None = Field(None, exclude=True)
    """When the entry was made, by the coordinator's clock. It is not signed, and travels beside the
    receipt, since earlier releases refuse a receipt with this key."""

    @classmethod
    def of(cls, entry: LedgerEntry, signer: Signer) -> Self:
        """Sign a receipt for `entry`."""
        signature = signer.sign("entry", f"{entry.position} {entry.digest}")
        return cls(position=entry.position, hash=entry.digest, signature=signature)

    def dated(self, time: str) -> Self:
        """Return the receipt with its entry's `time`, in ISO 8601. An empty one stands for none."""
        return self.model_copy(update={"time": datetime.fromisoformat(time)}) if time else self

    @property
    def is_valid(self) -> bool:
        """Whether the signature is valid, whoever made it."""
        return self.signature.is_valid_for("entry", f"{self.position} {self.hash}")

    def is_from(self, authority_key: str) -> bool:
        """Return whether the coordinator with this public key signed the receipt."""
        return self.signature.key == authority_key and self.is_valid


class ReceiptLog:
    """A node's append-only file of receipts, which exposes a coordinator that rewrites history."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._last: Receipt | None = None

    def append(self, receipt: Receipt, authority_key: str) -> None:
        """Check a receipt and append it, unless it repeats the last receipt."""
        if self._last is None and self.path.exists():
            with suppress(RefusedError):
                self._last = self.read()[-1]
        if (last := self._last) and (last.position, last.hash) == (receipt.position, receipt.hash):
            return
        if not receipt.is_from(authority_key):
            raise RefusedError("A receipt was refused: this node's coordinator did not sign it.")
        if last and receipt.position <= last.position:
            log_event("ledger_went_back", logging.WARNING, was=last.position, now=receipt.position)
        time = {"time": receipt.time.isoformat()} if receipt.time else {}
        append_line(self.path, canonical_json(receipt.model_dump(mode="json") | time))
        self._last = receipt

    def read(self) -> list[Receipt]:
        """Return all receipts in order, and refuse a file that is missing or has none."""
        if not self.path.is_file():
            raise RefusedError(
                f"{self.path}: there is no such file. Name a node's folder, or its {RECEIPTS_FILE}."
            )
        receipts = []
        with self.path.open("rb") as stream:
            for number, line in enumerate(iter(lambda: stream.readline(_LONGEST_LINE), b""), 1):
                line = line.removeprefix(b"\xef\xbb\xbf").strip()
                # A power cut leaves the start of a line, whose braces are not all closed.
                if line and not (line.startswith(b'{"') and line.count(b"}") < line.count(b"{")):
                    receipts.append(Receipt.parse(line, f"{self.path}, line {number},"))
        if not receipts:
            raise RefusedError(f"{self.path} holds no receipt. Ask the node's hospital for a copy.")
        return receipts
