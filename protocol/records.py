"""The base class of everything stored or sent: a frozen record, named by its JSON's digest."""

import hashlib
import json
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError

from protocol.errors import RefusedError

Digest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]


def sha256(content: bytes) -> str:
    """Return the SHA-256 digest of `content`, in hexadecimal."""
    return hashlib.sha256(content).hexdigest()


def canonical_json(value: object) -> bytes:
    """Return `value` as UTF-8 JSON with sorted keys and no spaces, so equal values match."""
    return json.dumps(
        value, sort_keys=True, separators=(",", ":"), ensure_ascii=False, allow_nan=False
    ).encode()


def short_id(digest: str) -> str:
    """Return the start of a digest: enough to show to a person, and to type as a prefix."""
    return digest[:12]


class Record(BaseModel):
    """An immutable pydantic model with one canonical JSON form, whose digest identifies it."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def canonical(self) -> bytes:
        """Return the record as canonical JSON, the form in which it is stored and sent."""
        return canonical_json(self.model_dump(mode="json"))

    @property
    def digest(self) -> str:
        """The SHA-256 digest of the record's canonical JSON."""
        return sha256(self.canonical())

    @classmethod
    def parse(cls, content: bytes | str, source: object) -> Self:
        """Read a record from stored or received JSON. `source` names its origin in messages."""
        try:
            return cls.model_validate_json(content)
        except ValidationError as error:
            wrong_literals = [p["loc"][-1] for p in error.errors() if p["type"] == "literal_error"]
            if "format_version" in wrong_literals:
                cause = "was written by a newer Sponge. Upgrade Sponge to read it"
            else:
                cause = "is damaged. Restore it from a backup, or start in a new folder"
            raise RefusedError(f"{source} {cause}.") from None
