"""An entry of the coordinator's ledger, and the receipt that a node keeps of one."""

from typing import Literal, Self

from pydantic import AwareDatetime, Field

from protocol.amendments import Action
from protocol.records import Digest, Record
from protocol.signatures import Signature, Signer

START = "0" * 64

Event = (
    Literal["authority", "enrol", "revoke", "study", "train", "evaluate", "release", "adopt"]
    | Literal["average"]
    | Action
)


class Entry(Record):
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
    def of(cls, entry: Entry, signer: Signer) -> Self:
        signature = signer.sign("entry", _place(entry.position, entry.digest))
        return cls(position=entry.position, hash=entry.digest, signature=signature)

    @property
    def sound(self) -> bool:
        return self.signature.covers("entry", _place(self.position, self.hash))

    def is_from(self, authority_key: str) -> bool:
        return self.signature.key == authority_key and self.sound


def _place(position: int, digest: str) -> str:
    return f"{position} {digest}"
