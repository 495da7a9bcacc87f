"""The certificate authority, whose key signs the ledger and every TLS certificate."""

import ipaddress
import secrets
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from protocol.errors import RefusedError
from protocol.files import write_atomically
from protocol.signing.certificates import PEM, Identity, Key, key_pem, load_key, new_key
from protocol.signing.signatures import Signer

AUTHORITY_FILE = "authority.pem"

_LIFE_SECONDS = 30 * 365 * 86400
# A certificate starts a little early, for the sake of clocks that are slow.
_MOST_BACKDATING = 3600


class Authority:
    """The coordinator's private key and its self-signed certificate, which members pin."""

    def __init__(self, key: Key, certificate: x509.Certificate) -> None:
        self._key = key
        self.certificate = certificate
        self.pem = certificate.public_bytes(PEM).decode()
        self.signer = Signer(key)

    @classmethod
    def new(cls) -> Self:
        """Create an authority with a new key."""
        key = new_key()
        name = x509.Name.from_rfc4514_string(f"CN=Sponge authority {secrets.token_hex(4)}")
        builder = _builder(name, name, key.public_key(), _LIFE_SECONDS, authority=True)
        return cls(key, builder.sign(key, hashes.SHA256()))

    def save(self, folder: Path) -> None:
        """Write the key and certificate to a private file in `folder`, unless one is there."""
        if (path := folder / AUTHORITY_FILE).exists():
            raise RefusedError(f"{path} exists, and is never overwritten.")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(path, key_pem(self._key) + self.pem.encode(), private=True)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read the authority that was saved in `folder`."""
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
        """Issue a member's TLS client certificate, which is valid for `seconds`."""
        builder = _builder(holder.subject(), self.certificate.subject, key, seconds)
        return self._sign(builder, ExtendedKeyUsageOID.CLIENT_AUTH)

    def certify_server(
        self, names: Sequence[str], key: ec.EllipticCurvePublicKey, seconds: float
    ) -> x509.Certificate:
        """Issue the server's TLS certificate. A member's certificate cannot be used to serve."""
        subject = x509.Name.from_rfc4514_string("CN=Sponge coordinator")
        builder = _builder(subject, self.certificate.subject, key, seconds)
        hosts = x509.SubjectAlternativeName([_host_name(name) for name in names])
        return self._sign(builder.add_extension(hosts, False), ExtendedKeyUsageOID.SERVER_AUTH)

    def _sign(
        self, builder: x509.CertificateBuilder, use: x509.ObjectIdentifier
    ) -> x509.Certificate:
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        builder = builder.add_extension(x509.ExtendedKeyUsage([use]), False)
        return builder.add_extension(issuer, False).sign(self._key, hashes.SHA256())


def _host_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name.encode("idna").decode())


def _builder(
    subject: x509.Name,
    issuer: x509.Name,
    key: ec.EllipticCurvePublicKey,
    seconds: float,
    authority: bool = False,
) -> x509.CertificateBuilder:
    """Start a certificate with the fields that the authority's, server's and members' all have."""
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
