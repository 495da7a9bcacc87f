"""Keys, and what a certificate says of its holder."""

from datetime import UTC, datetime
from typing import Literal, NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

Key = ec.EllipticCurvePrivateKey
MemberRole = Literal["node", "operator", "auditor"]

INVITED = "invited"
"""An invitation has a role such as `invited node`, which is good for enrolling alone."""

PEM = serialization.Encoding.PEM


class Identity(NamedTuple):
    name: str
    role: str
    enrolment: str
    """Stays the same through renewals, so a restored backup knows later certificates too."""

    @classmethod
    def of(cls, certificate: x509.Certificate) -> "Identity":
        fields = {attribute.oid: str(attribute.value) for attribute in certificate.subject}
        return cls(*(fields.get(oid, "") for oid in _FIELDS))

    def subject(self) -> x509.Name:
        return x509.Name([x509.NameAttribute(*pair) for pair in zip(_FIELDS, self, strict=True)])


# A common name may have only 64 bytes, which a clinic's name in Cyrillic can exceed.
_FIELDS = (NameOID.PSEUDONYM, NameOID.ORGANIZATIONAL_UNIT_NAME, NameOID.COMMON_NAME)


def new_key() -> Key:
    return ec.generate_private_key(ec.SECP256R1())


def key_pem(key: Key) -> bytes:
    return key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())


def load_key(pem: bytes) -> Key:
    key = serialization.load_pem_private_key(pem, password=None)
    if not isinstance(key, Key):
        raise ValueError("not an elliptic-curve key")
    return key


def signing_request(key: Key) -> bytes:
    """It names no one: the coordinator decides whose certificate this becomes."""
    request = x509.CertificateSigningRequestBuilder().subject_name(x509.Name([]))
    return request.sign(key, hashes.SHA256()).public_bytes(PEM)


def fingerprint(certificate: x509.Certificate) -> str:
    return certificate.fingerprint(hashes.SHA256()).hex()


def due_for_renewal(certificate: x509.Certificate) -> bool:
    """After a third of its life, so that its holder can be away for the other two."""
    start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    return datetime.now(UTC) > start + (end - start) / 3
