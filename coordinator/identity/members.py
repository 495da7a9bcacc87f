"""Inviting, enrolling and revoking members. Nothing is cached, so a change acts at once."""

import secrets
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec
from sqlalchemy import Connection, insert, select, update

from coordinator.registry.registry import Registry
from coordinator.registry.tables import members
from coordinator.settings import CoordinatorSettings
from protocol.config.validation import suggestion
from protocol.errors import AccessError, RefusedError
from protocol.records import sha256
from protocol.rpc.credentials import Credentials
from protocol.signing.certificates import INVITED, PEM, Identity, Key, MemberRole, key_pem, new_key


@dataclass(frozen=True)
class Member:
    name: str
    role: str
    state: Literal["invited", "enrolled", "expired", "revoked"]
    expires: datetime
    """Of its token, or of its newest certificate."""
    fingerprint: str | None
    """Of its signing key."""


class Members:
    def __init__(self, registry: Registry, settings: CoordinatorSettings) -> None:
        self.registry = registry
        self.database = registry.database
        self.authority = registry.authority()
        self.settings = settings

    def invite(self, name: str, role: MemberRole, seconds: float) -> Credentials:
        """A certificate that is good only for enrolling, so that even enrolment has mutual TLS."""
        key, enrolment, now = new_key(), secrets.token_hex(16), time.time()
        with self.database.transaction(write=True) as connection:
            live = members.c.name == name, members.c.revoked.is_(None), members.c.role != role
            if other := connection.scalar(select(members.c.role).where(*live)):
                raise RefusedError(
                    f"'{name}' has the role {other}. Revoke it, or use another name."
                )
            row = {"enrolment": enrolment, "name": name, "role": role}
            connection.execute(insert(members).values(**row, invited=now, expires=now + seconds))
        holder = Identity(name, f"{INVITED} {role}", enrolment)
        certificate = self.authority.certify_member(holder, key.public_key(), seconds)
        return self._credentials(self.settings.address, certificate, key)

    def issue_credentials(self, name: str, role: MemberRole, address: str) -> Credentials:
        """For a command that holds the authority's key anyway. Its own key is never stored."""
        key, life = new_key(), self.settings.certificate_life
        holder = Identity(name, role, sha256(f"{name} {role}".encode())[:32])
        certificate = self.authority.certify_member(holder, key.public_key(), life)
        credentials = self._credentials(address, certificate, key)
        with self.database.transaction(write=True) as connection:
            own = members.c.enrolment == holder.enrolment
            if not connection.scalar(select(members.c.name).where(own)):
                times = {"invited": time.time(), "expires": time.time() + life}
                row = {**holder._asdict(), **times, "first_certificate": credentials.certificate}
                connection.execute(insert(members).values(row))
        return credentials

    def enrol(self, invited: Identity, request: bytes, signer: str | None) -> bytes:
        """The same key may ask again, in case the reply was lost. Any other is refused.

        `signer` is the fingerprint of the key that the member will sign with.
        """
        key = _requested_key(request)
        with self.registry.writing() as book:
            connection = book.connection
            row = _live_row(connection, invited)
            if row.first_certificate:
                issued: bytes = row.first_certificate.encode()
                if x509.load_pem_x509_certificate(issued).public_key() == key:
                    return issued
                raise AccessError("This token has been used already. Ask the operator for another.")
            # One name has one identity, so a node that is set up anew shuts out its old self.
            earlier = members.c.name == row.name, members.c.revoked.is_(None)
            others = members.c.enrolment != row.enrolment
            connection.execute(update(members).where(*earlier, others).values(revoked=time.time()))
            issued = self._certified(connection, row, key)
            own = members.c.enrolment == row.enrolment
            connection.execute(update(members).where(own).values(first_certificate=issued.decode()))
            book.enrol(row.name, row.role, signer)
        return issued

    def renew(self, holder: Identity, request: bytes) -> bytes:
        key = _requested_key(request)
        with self.database.transaction(write=True) as connection:
            return self._certified(connection, _live_row(connection, holder), key)

    def require_live(self, holder: Identity) -> None:
        with self.database.transaction() as connection:
            _live_row(connection, holder)

    def revoke(self, name: str) -> None:
        """Shut out the member `name`, and void any token for it."""
        with self.registry.writing() as book:
            connection = book.connection
            names = sorted(set(connection.scalars(select(members.c.name))))
            if name not in names:
                hint = suggestion(name, names) if names else "No one has been invited."
                raise RefusedError(f"There is no member '{name}'. {hint}")
            live = members.c.name == name, members.c.revoked.is_(None)
            if role := connection.scalar(select(members.c.role).where(*live)):
                connection.execute(update(members).where(*live).values(revoked=time.time()))
                book.revoke(name, role)

    def listed(self) -> list[Member]:
        """Each name once: as it is enrolled, or else as it was last invited."""
        with self.database.transaction() as connection:
            rows = connection.execute(select(members).order_by(members.c.invited)).all()
        rows = sorted(rows, key=lambda row: not row.revoked and bool(row.first_certificate))
        keys = self.registry.state().keys
        named = {row.name: _member(row, keys.get(row.name) or None) for row in rows}
        return [named[name] for name in sorted(named)]

    def _credentials(self, address: str, certificate: x509.Certificate, key: Key) -> Credentials:
        return Credentials(
            address=address,
            authority=self.authority.pem,
            certificate=certificate.public_bytes(PEM).decode(),
            key=key_pem(key).decode(),
        )

    def _certified(self, connection: Connection, row: Any, key: ec.EllipticCurvePublicKey) -> bytes:
        holder, life = Identity(row.name, row.role, row.enrolment), self.settings.certificate_life
        own = members.c.enrolment == row.enrolment
        connection.execute(update(members).where(own).values(expires=time.time() + life))
        return self.authority.certify_member(holder, key, life).public_bytes(PEM)


def _member(row: Any, key: str | None) -> Member:
    expires = datetime.fromtimestamp(round(row.expires), UTC)
    if row.revoked or row.expires < time.time():
        return Member(row.name, row.role, "revoked" if row.revoked else "expired", expires, key)
    return Member(
        row.name, row.role, "enrolled" if row.first_certificate else "invited", expires, key
    )


def _live_row(connection: Connection, holder: Identity) -> Any:
    row = connection.execute(select(members).where(members.c.enrolment == holder.enrolment)).first()
    if row is None:
        raise AccessError(
            f"The coordinator does not know '{holder.name}'. It may have been restored from an "
            "older backup. Ask the operator for a new token."
        )
    if row.revoked:
        raise AccessError(
            f"This identity of '{holder.name}' was revoked, or replaced by a later enrolment. "
            "Ask the operator for a new token."
        )
    return row


def _requested_key(request: bytes) -> ec.EllipticCurvePublicKey:
    try:
        parsed = x509.load_pem_x509_csr(request)
        key = parsed.public_key()
        signed = parsed.is_signature_valid
        if signed and isinstance(key, ec.EllipticCurvePublicKey) and key.curve.name == "secp256r1":
            return key
    except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion):
        pass
    raise RefusedError("The signing request must be for a P-256 key, and signed by it.")
