"""How a member reaches the coordinator: its address, any proxy, and the member's certificate."""

import base64
import re
import zlib
from contextlib import suppress
from datetime import UTC, datetime
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from pydantic import AfterValidator, Field

from protocol.errors import RefusedError
from protocol.files import write_atomically
from protocol.records import Record
from protocol.signing.certificates import INVITED, Identity, load_key

DEFAULT_PORT = 8443
NO_PROXY = "none"
IDENTITY_FILE = "identity.json"
_TOKEN_START = "sponge1."
_LONGEST_TOKEN = 16_384


def host_and_port(address: str) -> tuple[str, int]:
    """Split an address into its host and port, with the default port if it gives none."""
    match = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([A-Za-z0-9_.-]+))(?::(\d{1,5}))?", address)
    if not match or int(match[3] or 0) > 65535:
        raise RefusedError(f"'{address}' is not an address. Write it as host:port")
    return match[1] or match[2], int(match[3] or DEFAULT_PORT)


def address_of(host: str, port: int) -> str:
    """Return `host:port`, with an IPv6 host in brackets."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


Address = Annotated[str, AfterValidator(lambda text: address_of(*host_and_port(text)))]


def proxy_for(address: str, setting: str | None) -> str | None:
    """Return the proxy's URL from `setting`, else from HTTPS_PROXY and NO_PROXY, else None."""
    if setting is None and not _is_in_no_proxy(address):
        setting = getproxies_environment().get("https")
    if not setting or setting.lower() == NO_PROXY:
        return None
    url = setting if "://" in setting else f"http://{setting}"
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme == "http" and parts.hostname and parts.port != 0:
            return f"http://{parts.netloc}{'' if parts.port else ':80'}"
    # The setting is not repeated, since it may hold a password.
    raise RefusedError("The proxy must be given as http://host:port. TLS is tunnelled through it.")


def _is_in_no_proxy(address: str) -> bool:
    """Return whether NO_PROXY lists the address: by its name or domain, or by an IP range."""
    host, _ = host_and_port(address)
    for entry in getproxies_environment().get("no", "").split(","):
        with suppress(ValueError):  # `urllib` matches the names.
            if ip_address(host) in ip_network(entry.strip(), strict=False):
                return True
    return bool(proxy_bypass_environment(address))


def proxy_address(proxy: str) -> str:
    """Return the host and port in a proxy's URL, without any login."""
    return urlsplit(proxy).netloc.rpartition("@")[2]


def proxy_headers(proxy: str) -> dict[str, str]:
    """Return the header that logs in to a proxy, if the proxy's URL has a user name."""
    url = urlsplit(proxy)
    if not url.username:
        return {}
    login = f"{unquote(url.username)}:{unquote(url.password or '')}"
    return {"Proxy-Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"}


def is_token_file(path: Path) -> bool:
    """Return whether a file holds one invitation token, and nothing else."""
    if path.stat().st_size > _LONGEST_TOKEN:
        return False
    return bool(
        re.fullmatch(rb"%s[\w=-]+\s*" % re.escape(_TOKEN_START.encode()), path.read_bytes())
    )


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
