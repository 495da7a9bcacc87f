"""What a member needs to call the coordinator: in a token at first, and then in a private file."""

import base64
import zlib
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, Self

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from pydantic import Field

from protocol.errors import RefusedError
from protocol.files import write_atomically
from protocol.records import Record
from protocol.rpc.address import Address
from protocol.signing.certificates import INVITED, Identity, load_key

IDENTITY_FILE = "identity.json"

_TOKEN_START = "sponge1."
_LONGEST_TOKEN = 16_384


class Credentials(Record):
    """One file holds the key and its certificate, so that a renewal replaces both or neither."""

    format_version: Literal[1] = 1
    address: Address
    authority: str
    """The only certificate authority that is trusted. This and the next two are PEM."""
    certificate: str
    key: str = Field(repr=False)

    @property
    def parsed(self) -> x509.Certificate:
        return x509.load_pem_x509_certificate(self.certificate.encode())

    @property
    def parsed_authority(self) -> x509.Certificate:
        return x509.load_pem_x509_certificate(self.authority.encode())

    @property
    def identity(self) -> Identity:
        return Identity.of(self.parsed)

    def require_valid(self) -> None:
        """TLS would refuse these too, but without saying why."""
        try:
            own, key = self.parsed, load_key(self.key.encode())
            own.verify_directly_issued_by(self.parsed_authority)
            if own.public_key() != key.public_key():
                raise InvalidSignature
        except (ValueError, TypeError, InvalidSignature):
            raise RefusedError(
                "The certificate is foreign or damaged: this coordinator's authority did not issue "
                "it for this key. Ask the operator for a new token, and enrol again."
            ) from None
        what, now = (
            "token" if self.identity.role.startswith(INVITED) else "certificate",
            datetime.now(UTC),
        )
        if now > own.not_valid_after_utc:
            raise RefusedError(
                f"The {what} expired at {own.not_valid_after_utc:%Y-%m-%d %H:%M} UTC. If this "
                "machine's clock is right, ask the operator for a new token, and enrol with it."
            )
        if now < own.not_valid_before_utc:
            raise RefusedError(f"The {what} is not valid yet. Set this machine's clock.")

    def save(self, folder: Path) -> None:
        write_atomically(folder / IDENTITY_FILE, self.canonical(), private=True)

    @classmethod
    def load(cls, folder: Path, enrol_with: str) -> Self:
        path = folder / IDENTITY_FILE
        if not path.is_file():
            raise RefusedError(
                f"{folder} is not enrolled. Ask the operator for a token, and run "
                f"`sponge {enrol_with} enroll {folder} TOKEN`."
            )
        credentials = cls.parse(path.read_bytes(), path)
        try:
            Identity.of(credentials.parsed)
        except ValueError:
            raise RefusedError(f"{path} is damaged. Enrol again with a new token.") from None
        return credentials

    def as_token(self) -> str:
        return _TOKEN_START + base64.urlsafe_b64encode(zlib.compress(self.canonical())).decode()

    @classmethod
    def from_token(cls, token: str) -> Self:
        """Line breaks that a mail program put in do no harm."""
        token = "".join(token.split()).strip("\ufeff\"'`")
        try:
            if token.startswith(_TOKEN_START):
                packed = base64.urlsafe_b64decode(token.removeprefix(_TOKEN_START) + "==")
                unpacker = zlib.decompressobj()
                content = unpacker.decompress(packed, _LONGEST_TOKEN)
                if unpacker.eof:
                    return cls.model_validate_json(content)
        except (ValueError, zlib.error):
            pass
        raise RefusedError(
            f"That is not a whole token, or a file with one. It starts with '{_TOKEN_START}' and "
            "has about 1,500 characters. Copy it again."
        )
