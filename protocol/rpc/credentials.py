"""The TLS credentials of a member: a node, an operator or an auditor."""

import base64
import zlib
from contextlib import suppress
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
    """The coordinator's address and authority, with a member's certificate and key, all as PEM.

    An invitation carries them as a token. After enrolment they are kept in one private file, so
    that a renewal replaces both the key and the certificate or neither.
    """

    format_version: Literal[1] = 1
    address: Address
    authority: str
    """The only certificate authority that is trusted."""
    certificate: str
    key: str = Field(repr=False)

    @property
    def parsed_certificate(self) -> x509.Certificate:
        """The member's certificate."""
        return x509.load_pem_x509_certificate(self.certificate.encode())

    @property
    def parsed_authority(self) -> x509.Certificate:
        """The authority's certificate."""
        return x509.load_pem_x509_certificate(self.authority.encode())

    @property
    def identity(self) -> Identity:
        """The name and role that the member's certificate gives."""
        return Identity.of(self.parsed_certificate)

    def require_valid(self) -> None:
        """Refuse a foreign, damaged or expired certificate. TLS would too, but gives no reason."""
        try:
            certificate, key = self.parsed_certificate, load_key(self.key.encode())
            certificate.verify_directly_issued_by(self.parsed_authority)
            if certificate.public_key() != key.public_key():
                raise InvalidSignature
        except (ValueError, TypeError, InvalidSignature):
            raise RefusedError(
                "The certificate is foreign or damaged: this coordinator's authority did not issue "
                "it for this key. Ask the operator for a new token, and enrol again."
            ) from None
        what = "token" if self.identity.role.startswith(INVITED) else "certificate"
        now, expiry = datetime.now(UTC), certificate.not_valid_after_utc
        if now > expiry:
            raise RefusedError(
                f"The {what} expired at {expiry:%Y-%m-%d %H:%M} UTC. If this "
                "machine's clock is right, ask the operator for a new token, and enrol with it."
            )
        if now < certificate.not_valid_before_utc:
            raise RefusedError(f"The {what} is not valid yet. Set this machine's clock.")

    def save(self, folder: Path) -> None:
        """Write the credentials to a private file in `folder`."""
        write_atomically(folder / IDENTITY_FILE, self.canonical(), private=True)

    @classmethod
    def load(cls, folder: Path, enrol_with: str) -> Self:
        """Read the credentials in `folder`. `enrol_with` names the command group for a refusal."""
        path = folder / IDENTITY_FILE
        if not path.is_file():
            raise RefusedError(
                f"{folder} is not enrolled. Ask the operator for a token, and run "
                f"`sponge {enrol_with} enroll {folder} TOKEN`."
            )
        credentials = cls.parse(path.read_bytes(), path)
        try:
            Identity.of(credentials.parsed_certificate)
        except ValueError:
            raise RefusedError(f"{path} is damaged. Enrol again with a new token.") from None
        return credentials

    def as_token(self) -> str:
        """Pack the credentials into one line of text that an operator can send."""
        return _TOKEN_START + base64.urlsafe_b64encode(zlib.compress(self.canonical())).decode()

    @classmethod
    def from_token(cls, token: str) -> Self:
        """Unpack a token, ignoring the line breaks and quotes that a mail program may add."""
        token = "".join(token.split()).strip("\ufeff\"'`")
        with suppress(ValueError, zlib.error):
            if token.startswith(_TOKEN_START):
                packed = base64.urlsafe_b64decode(token.removeprefix(_TOKEN_START) + "==")
                unpacker = zlib.decompressobj()
                content = unpacker.decompress(packed, _LONGEST_TOKEN)
                if unpacker.eof:
                    return cls.model_validate_json(content)
        raise RefusedError(
            f"That is not a whole token, or a file with one. It starts with '{_TOKEN_START}' and "
            "has about 1,500 characters. Copy it again."
        )
