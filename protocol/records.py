"""Frozen records, their canonical JSON, and the digests that name them."""

import hashlib
import json
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, StringConstraints, ValidationError

from protocol.errors import RefusedError

Digest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
FormatVersion = Annotated[Literal[1], BeforeValidator(lambda given: 1 if given == "1" else given)]
"""Of a YAML file, whose values are all read as text."""


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def canonical_json(value: object) -> bytes:
    """UTF-8 with sorted keys and no spaces: equal values always give equal bytes."""
    return json.dumps(
        value, sort_keys=True, separators=(",", ":"), ensure_ascii=False, allow_nan=False
    ).encode()


def short_id(digest: str) -> str:
    """Enough of a digest to show to a person, and to type as a prefix."""
    return digest[:12]


class Record(BaseModel):
    """Checked once where it enters, and never changed."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def canonical(self) -> bytes:
        return canonical_json(self.model_dump(mode="json"))

    @property
    def digest(self) -> str:
        return sha256(self.canonical())

    @classmethod
    def parse(cls, content: bytes | str, source: object) -> Self:
        """Read JSON that was stored or received. `source` names it in messages."""
        try:
            return cls.model_validate_json(content)
        except ValidationError as error:
            unknown = (one["loc"][-1] for one in error.errors() if one["type"] == "literal_error")
            if "format_version" in unknown:
                raise RefusedError(
                    f"{source} was written by a newer Sponge. Upgrade Sponge to read it."
                ) from None
            raise RefusedError(
                f"{source} is damaged. Restore it from a backup, or start in a new folder."
            ) from None
