"""Digital signatures (ECDSA on P-256), and the signed release that goes with every result."""

import re
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal, Self

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from pydantic import AfterValidator, AwareDatetime, BeforeValidator, StringConstraints

from protocol.checkpoints.manifest import Manifest
from protocol.config.validation import as_list
from protocol.errors import RefusedError
from protocol.files import write_atomically
from protocol.jobs.results import Result, trained_checkpoint
from protocol.records import Digest, Record, sha256
from protocol.signing.certificates import Key, key_pem, load_key, new_key
from protocol.study.study import Submission

KEY_FILE = "signing.pem"

Purpose = Literal["manifest", "release", "entry"]
"""What a signed digest is of. It is signed too, so a signature cannot serve another purpose."""
Hex = Annotated[str, StringConstraints(pattern=r"^([0-9a-f]{2}){1,128}$")]
"""Bytes in hexadecimal, in lower case only, so that no two texts stand for the same bytes."""
Approver = Annotated[str, StringConstraints(pattern=r"^[^\x00-\x1f\x7f-\x9f]{1,100}$")]

_ECDSA = ec.ECDSA(hashes.SHA256())


class Signature(Record):
    """A signature over a digest, with the public key, as DER, that verifies it."""

    key: Hex
    value: Hex

    @property
    def signer(self) -> str:
        """The fingerprint of the key that signed."""
        return key_fingerprint(self.key)

    def is_valid_for(self, purpose: Purpose, digest: str) -> bool:
        """Return whether the signature is valid for `digest`. The caller checks whose key it is."""
        try:
            _load_public(self.key).verify(bytes.fromhex(self.value), _text(purpose, digest), _ECDSA)
        except (InvalidSignature, ValueError, UnsupportedAlgorithm):
            return False
        return True


class Signer:
    """A private signing key. Unlike a member's key for TLS, it is never renewed."""

    def __init__(self, key: Key) -> None:
        self._key = key
        self.public = _dump_public(key.public_key())
        self.fingerprint = key_fingerprint(self.public)

    @classmethod
    def of_folder(cls, folder: Path) -> Self:
        """Load the signing key in a member's folder, and create the key if there is none."""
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
        """Sign the digest of a manifest, a release or a ledger entry."""
        value = self._key.sign(_text(purpose, digest), _ECDSA)
        return Signature(key=self.public, value=value.hex())


class Approval(Record):
    """Who allowed something to be sent, and when. `by` is None for an automatic release."""

    subject: Digest
    """The digest of the result, of a study's submission, or of an average's manifest."""
    by: Approver | None
    time: AwareDatetime


class Release(Record):
    """A member's signed statement that it made a result, and of who approved sending it."""

    format_version: Literal[1] = 1
    approval: Approval
    signature: Signature
    manifest: Signature | None
    """The new manifest's signature. It is kept outside the manifest, so keys never change ids."""

    @classmethod
    def of_result(
        cls, result: Result, signer: Signer, by: str | None = None, time: datetime | None = None
    ) -> Self:
        """Sign a job's result as its node."""
        approval = Approval(subject=result.digest, by=by, time=time or datetime.now(UTC))
        return cls._sign(approval, trained_checkpoint(result), signer)

    @classmethod
    def of_study(cls, submission: Submission, genesis: Manifest, signer: Signer, by: str) -> Self:
        """Sign a study and its genesis as the operator who submits them."""
        approval = Approval(subject=submission.digest, by=by, time=datetime.now(UTC))
        return cls._sign(approval, genesis, signer)

    @classmethod
    def of_average(cls, average: Manifest, signer: Signer) -> Self:
        """Sign an average as the coordinator that computed it."""
        approval = Approval(subject=average.id, by=None, time=datetime.now(UTC))
        return cls._sign(approval, average, signer)

    @classmethod
    def _sign(cls, approval: Approval, checkpoint: Manifest | None, signer: Signer) -> Self:
        signature = signer.sign("release", approval.digest)
        manifest = signer.sign("manifest", checkpoint.id) if checkpoint else None
        return cls(approval=approval, signature=signature, manifest=manifest)

    @property
    def signer(self) -> str:
        """The fingerprint of the key that signed the release."""
        return self.signature.signer

    def fault(self, subject: str, checkpoint: str | None) -> str | None:
        """Return why this is not one key's release of `subject` and its `checkpoint`, or None."""
        if self.approval.subject != subject:
            return "its release is of something else"
        if not self.signature.is_valid_for("release", self.approval.digest):
            return "the signature of its release is not valid"
        if checkpoint is None:
            return "its release signs a manifest that it does not have" if self.manifest else None
        signed = self.manifest
        if signed and signed.signer == self.signer and signed.is_valid_for("manifest", checkpoint):
            return None
        return "the signature of its manifest is not valid"

    def __str__(self) -> str:
        how = f"by {self.approval.by}" if self.approval.by else "automatically"
        return f"released {how} at {self.approval.time.astimezone(UTC):%F %T} UTC"


def key_fingerprint(public: str) -> str:
    """Return the SHA-256 digest of a public key that is given as in a `Signature`."""
    return sha256(bytes.fromhex(public))


def read_fingerprint(text: str) -> str:
    """Normalize a typed fingerprint, which may have capitals, colons or spaces."""
    if not re.fullmatch(r"[0-9a-f]{64}", plain := re.sub(r"[:\s]", "", text).lower()):
        raise RefusedError(f"'{text[:100]}' is not a fingerprint. Give all 64 hexadecimal digits.")
    return plain


Fingerprints = Annotated[
    tuple[Annotated[str, AfterValidator(read_fingerprint)], ...], BeforeValidator(as_list)
]


def public_key_of(certificate: x509.Certificate) -> str:
    """Return a certificate's public key, in the form that a `Signature` holds."""
    key = certificate.public_key()
    if not isinstance(key, ec.EllipticCurvePublicKey):
        raise ValueError("not an elliptic-curve key")
    return _dump_public(key)


def _dump_public(key: ec.EllipticCurvePublicKey) -> str:
    form = serialization.PublicFormat.SubjectPublicKeyInfo
    return key.public_bytes(serialization.Encoding.DER, form).hex()


@lru_cache(maxsize=1024)
def _load_public(public: str) -> ec.EllipticCurvePublicKey:
    key = serialization.load_der_public_key(bytes.fromhex(public))
    if not isinstance(key, ec.EllipticCurvePublicKey) or key.curve.name != "secp256r1":
        raise ValueError("not a P-256 key")
    return key


def _text(purpose: Purpose, digest: str) -> bytes:
    return f"sponge {purpose} {digest}".encode()
