"""Private keys, and the identity that a member's TLS certificate carries."""

from datetime import UTC, datetime
from typing import Literal, NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

Key = ec.EllipticCurvePrivateKey
MemberRole = Literal["node", "operator", "auditor"]

INVITED = "invited"
"""The start of an invitation's role, as in `invited node`. Such a role may only enrol."""

PEM = serialization.Encoding.PEM

# The name is a pseudonym because a common name has only 64 bytes, too few for some in Cyrillic.
_FIELDS = (NameOID.PSEUDONYM, NameOID.ORGANIZATIONAL_UNIT_NAME, NameOID.COMMON_NAME)


class Identity(NamedTuple):
    """The holder of a certificate."""

    name: str
    role: str
    enrolment: str
    """An id that renewals keep, so that a restored backup also knows later certificates."""

    @classmethod
    def of(cls, certificate: x509.Certificate) -> "Identity":
        """Read the identity from a certificate's subject."""
        fields = {attribute.oid: str(attribute.value) for attribute in certificate.subject}
        return cls(*(fields.get(oid, "") for oid in _FIELDS))

    def subject(self) -> x509.Name:
        """Return the identity as a certificate's subject."""
        return x509.Name([x509.NameAttribute(*pair) for pair in zip(_FIELDS, self, strict=True)])


def new_key() -> Key:
    """Generate a P-256 private key."""
    return ec.generate_private_key(ec.SECP256R1())


def key_pem(key: Key) -> bytes:
    """Return a private key as unencrypted PEM."""
    return key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())


def load_key(pem: bytes) -> Key:
    """Read a private key from PEM, and raise `ValueError` unless it is an elliptic-curve key."""
    key = serialization.load_pem_private_key(pem, password=None)
    if not isinstance(key, Key):
        raise ValueError("not an elliptic-curve key")
    return key


def signing_request(key: Key) -> bytes:
    """Return a certificate request for `key`. It has no subject, which the coordinator decides."""
    request = x509.CertificateSigningRequestBuilder().subject_name(x509.Name([]))
    return request.sign(key, hashes.SHA256()).public_bytes(PEM)


def fingerprint(certificate: x509.Certificate) -> str:
    """Return the SHA-256 fingerprint of a certificate."""
    return certificate.fingerprint(hashes.SHA256()).hex()


def due_for_renewal(certificate: x509.Certificate) -> bool:
    """Return whether a third of the certificate's life is over, leaving two thirds to renew in."""
    start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    return datetime.now(UTC) > start + (end - start) / 3
