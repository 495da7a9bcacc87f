"""The coordinator's certificate authority."""

import ipaddress
import secrets
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from protocol.errors import RefusedError
from protocol.files import write_atomically
from protocol.signing.certificates import PEM, Identity, Key, key_pem, load_key, new_key
from protocol.signing.signatures import Signer

AUTHORITY_FILE = "authority.pem"

_LIFE_SECONDS = 30 * 365 * 86400
# A certificate starts a little early, for the sake of clocks that are slow.
_MOST_BACKDATING = 3600


class Authority:
    def __init__(self, key: Key, certificate: x509.Certificate) -> None:
        self._key = key
        self.certificate = certificate
        self.pem = certificate.public_bytes(PEM).decode()
        self.signer = Signer(key)

    @classmethod
    def new(cls) -> Self:
        key = new_key()
        name = _named(f"Sponge authority {secrets.token_hex(4)}")
        builder = _begun(name, name, key.public_key(), _LIFE_SECONDS, authority=True)
        return cls(key, builder.sign(key, hashes.SHA256()))

    def save(self, folder: Path) -> None:
        if (folder / AUTHORITY_FILE).exists():
            raise RefusedError(f"{folder / AUTHORITY_FILE} exists, and is never overwritten.")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(
            folder / AUTHORITY_FILE, key_pem(self._key) + self.pem.encode(), private=True
        )

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = folder / AUTHORITY_FILE
        try:
            content = path.read_bytes()
            return cls(load_key(content), x509.load_pem_x509_certificate(content))
        except (FileNotFoundError, ValueError):
            raise RefusedError(
                f"{path} is missing or damaged. Restore it from a backup: a new authority could "
                "not sign this ledger, and would lock every member out."
            ) from None

    def certify_member(
        self, holder: Identity, key: ec.EllipticCurvePublicKey, seconds: float
    ) -> x509.Certificate:
        builder = _begun(holder.subject(), self.certificate.subject, key, seconds, authority=False)
        return self._signed(builder, ExtendedKeyUsageOID.CLIENT_AUTH)

    def certify_server(
        self, names: Sequence[str], key: ec.EllipticCurvePublicKey, seconds: float
    ) -> x509.Certificate:
        """No member's certificate is good for a server, so no member can pose as this one."""
        subject = _named("Sponge coordinator")
        builder = _begun(subject, self.certificate.subject, key, seconds, authority=False)
        known_as = x509.SubjectAlternativeName([_host(name) for name in names])
        return self._signed(builder.add_extension(known_as, False), ExtendedKeyUsageOID.SERVER_AUTH)

    def _signed(
        self, builder: x509.CertificateBuilder, use: x509.ObjectIdentifier
    ) -> x509.Certificate:
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        builder = builder.add_extension(x509.ExtendedKeyUsage([use]), False)
        return builder.add_extension(issuer, False).sign(self._key, hashes.SHA256())


def _named(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _host(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name.encode("idna").decode())


def _begun(
    subject: x509.Name,
    issuer: x509.Name,
    key: ec.EllipticCurvePublicKey,
    seconds: float,
    authority: bool,
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=authority,
        crl_sign=authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(key)
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(seconds=min(_MOST_BACKDATING, seconds / 10)))
        .not_valid_after(now + timedelta(seconds=seconds))
        .add_extension(x509.BasicConstraints(authority, 0 if authority else None), True)
        .add_extension(usage, True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), False)
    )
