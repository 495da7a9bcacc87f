"""Signatures: ECDSA on P-256, each over a digest and a word for what that digest is of."""

import re
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal, Self

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from pydantic import AfterValidator, BeforeValidator, StringConstraints

from protocol.errors import RefusedError
from protocol.files import write_atomically
from protocol.records import Record, sha256
from protocol.signing.certificates import Key, key_pem, load_key, new_key

KEY_FILE = "signing.pem"

Purpose = Literal["manifest", "release", "entry"]
Hex = Annotated[str, StringConstraints(pattern=r"^([0-9a-f]{2}){1,128}$")]
"""In lower case only, so that no two texts stand for the same bytes."""

_ECDSA = ec.ECDSA(hashes.SHA256())


def read_fingerprint(given: str) -> str:
    """In either case, and with the colons or spaces that some tools print."""
    if not re.fullmatch(r"[0-9a-f]{64}", plain := re.sub(r"[:\s]", "", given).lower()):
        raise RefusedError(f"'{given[:100]}' is not a fingerprint. Give all 64 hexadecimal digits.")
    return plain


Fingerprints = Annotated[
    tuple[Annotated[str, AfterValidator(read_fingerprint)], ...],
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
]


class Signature(Record):
    key: Hex
    """The public key, as DER."""
    value: Hex

    @property
    def signer(self) -> str:
        return key_fingerprint(self.key)

    def covers(self, purpose: Purpose, digest: str) -> bool:
        """Whether it is sound. Whose key that is must be settled apart."""
        try:
            _parsed(self.key).verify(bytes.fromhex(self.value), _message(purpose, digest), _ECDSA)
        except (InvalidSignature, ValueError, UnsupportedAlgorithm):
            return False
        return True


class Signer:
    def __init__(self, key: Key) -> None:
        self._key = key
        self.public = _written(key.public_key())
        self.fingerprint = key_fingerprint(self.public)

    @classmethod
    def of_folder(cls, folder: Path) -> Self:
        """A member's own, made at first need. Unlike its key for TLS, it outlasts each renewal."""
        path = folder / KEY_FILE
        if not path.exists():
            write_atomically(path, key_pem(new_key()), private=True)
        try:
            return cls(load_key(path.read_bytes()))
        except (ValueError, TypeError, UnsupportedAlgorithm):
            raise RefusedError(
                f"{path} is damaged. Restore it, or delete it and enrol again with a new token."
            ) from None

    def sign(self, purpose: Purpose, digest: str) -> Signature:
        value = self._key.sign(_message(purpose, digest), _ECDSA)
        return Signature(key=self.public, value=value.hex())


def key_fingerprint(public: str) -> str:
    return sha256(bytes.fromhex(public))


def public_key_of(certificate: x509.Certificate) -> str:
    """Its public key, as a `Signature` holds it."""
    key = certificate.public_key()
    if not isinstance(key, ec.EllipticCurvePublicKey):
        raise ValueError("not an elliptic-curve key")
    return _written(key)


def _written(key: ec.EllipticCurvePublicKey) -> str:
    form = serialization.PublicFormat.SubjectPublicKeyInfo
    return key.public_bytes(serialization.Encoding.DER, form).hex()


@lru_cache(maxsize=1024)
def _parsed(public: str) -> ec.EllipticCurvePublicKey:
    key = serialization.load_der_public_key(bytes.fromhex(public))
    if not isinstance(key, ec.EllipticCurvePublicKey) or key.curve.name != "secp256r1":
        raise ValueError("not a P-256 key")
    return key


def _message(purpose: Purpose, digest: str) -> bytes:
    return f"sponge {purpose} {digest}".encode()
