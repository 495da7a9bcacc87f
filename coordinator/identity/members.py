"""Invites, enrols and revokes a pilot's members. Nothing is cached, so a change acts at once."""

import secrets
import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Literal

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec
from sqlalchemy import ColumnElement, Connection, insert, select, update

from coordinator.registry.database import MEMBERS
from coordinator.registry.registry import Registry
from coordinator.settings import CoordinatorSettings
from protocol.errors import AccessError, RefusedError, suggestion
from protocol.records import sha256
from protocol.rpc.credentials import Credentials
from protocol.signing.certificates import INVITED, PEM, Identity, MemberRole, key_pem, new_key


@dataclass(frozen=True)
class Member:
    """A node, operator or auditor, as `sponge coordinator members` lists it."""

    name: str
    role: str
    state: Literal["invited", "enrolled", "expired", "revoked"]
    expires: datetime
    """When the member's token, or its newest certificate, expires."""
    fingerprint: str | None
    """The fingerprint of the member's signing key."""
    marks: tuple[str, ...] = ()
    """Why a clinic's results may not all come from one node and one set of notes, by study."""


class Members:
    """The table of members, and the certificates that the authority issues to them."""

    def __init__(self, registry: Registry, settings: CoordinatorSettings) -> None:
        self.registry = registry
        self.database = registry.database
        self.authority = registry.authority()
        self.settings = settings

    def invite(self, name: str, role: MemberRole, seconds: float) -> Credentials:
        """Return a certificate for enrolling only, so that even enrolment has mutual TLS."""
        enrolment, now = secrets.token_hex(16), time.time()
        with self.database.transaction(write=True) as connection:
            roles = select(MEMBERS.c.role).where(_is_live(name), MEMBERS.c.role != role)
            if other := connection.scalar(roles):
                raise RefusedError(
                    f"'{name}' has the role {other}. Revoke it, or use another name."
                )
            row = {"enrolment": enrolment, "name": name, "role": role}
            connection.execute(insert(MEMBERS).values(**row, invited=now, expires=now + seconds))
        holder = Identity(name, f"{INVITED} {role}", enrolment)
        return self._new_credentials(holder, seconds, self.settings.address)

    def issue_credentials(self, name: str, role: MemberRole, address: str) -> Credentials:
        """Return credentials for a command that can read the authority's key. No key is stored."""
        life = self.settings.certificate_life
        holder = Identity(name, role, sha256(f"{name} {role}".encode())[:32])
        credentials = self._new_credentials(holder, life, address)
        with self.database.transaction(write=True) as connection:
            if not connection.scalar(select(MEMBERS.c.name).where(_row_of(holder))):
                times = {"invited": time.time(), "expires": time.time() + life}
                row = {**holder._asdict(), **times, "first_certificate": credentials.certificate}
                connection.execute(insert(MEMBERS).values(row))
        return credentials

    def enrol(self, invited: Identity, request: bytes, signer: str | None) -> bytes:
        """Certify an invited member's key, and record `signer`, the fingerprint that it signs with.

        The same key may ask again, in case the reply was lost. Any other key is refused.
        """
        key = _requested_key(request)
        with self.registry.writing() as ledger:
            connection = ledger.connection
            row = _live_row(connection, invited)
            if row.first_certificate:
                issued: bytes = row.first_certificate.encode()
                if x509.load_pem_x509_certificate(issued).public_key() == key:
                    return issued
                raise AccessError("This token has been used already. Ask the operator for another.")
            # One name has one identity, so a node that is set up anew shuts out its old self.
            _update(connection, _is_live(row.name) & ~_row_of(invited), revoked=time.time())
            issued = self._certify(connection, row, key)
            _update(connection, _row_of(invited), first_certificate=issued.decode())
            ledger.record_enrolment(row.name, row.role, signer)
        return issued

    def renew(self, holder: Identity, request: bytes) -> bytes:
        """Issue a new certificate, as PEM, for the key in a member's signing request."""
        key = _requested_key(request)
        with self.database.transaction(write=True) as connection:
            return self._certify(connection, _live_row(connection, holder), key)

    def require_live(self, holder: Identity) -> None:
        """Raise `AccessError` if a certificate's holder is unknown, revoked or replaced."""
        try:
            with self.database.transaction() as connection:
                _live_row(connection, holder)
        except AccessError:
            # A node stops when it is refused, so first rule out a database that has lost its rows.
            self.registry.state()
            raise

    def revoke(self, name: str) -> None:
        """Shut out the member `name`, and void any token for it."""
        with self.registry.writing() as ledger:
            connection = ledger.connection
            names = sorted(set(connection.scalars(select(MEMBERS.c.name))))
            if name not in names:
                hint = suggestion(name, names) if names else "No one has been invited."
                raise RefusedError(f"There is no member '{name}'. {hint}")
            if role := connection.scalar(select(MEMBERS.c.role).where(_is_live(name))):
                _update(connection, _is_live(name), revoked=time.time())
                ledger.record_revocation(name, role)

    def listed(self) -> list[Member]:
        """Return each member once: as it is enrolled, or else as it was last invited."""
        with self.database.transaction() as connection:
            rows = connection.execute(select(MEMBERS).order_by(MEMBERS.c.invited)).all()
        # Of the rows with one name the last is kept, so a live enrolment is sorted to the end.
        rows = sorted(rows, key=lambda row: not row.revoked and bool(row.first_certificate))
        state = self.registry.state()
        named = {row.name: _describe(row, state.keys.get(row.name) or None) for row in rows}
        marks = dict.fromkeys(
            (change.clinic, f"in the study '{history.study_file_name}': {change.cause}")
            for history in state.histories.values()
            for change in history.changes
            if change.action == "mark"
        )
        return [
            replace(named[name], marks=tuple(mark for clinic, mark in marks if clinic == name))
            for name in sorted(named)
        ]

    def _new_credentials(self, holder: Identity, seconds: float, address: str) -> Credentials:
        key = new_key()
        certificate = self.authority.certify_member(holder, key.public_key(), seconds)
        return Credentials(
            address=address,
            authority=self.authority.pem,
            certificate=certificate.public_bytes(PEM).decode(),
            key=key_pem(key).decode(),
        )

    def _certify(self, connection: Connection, row: Any, key: ec.EllipticCurvePublicKey) -> bytes:
        holder, life = Identity(row.name, row.role, row.enrolment), self.settings.certificate_life
        _update(connection, _row_of(holder), expires=time.time() + life)
        return self.authority.certify_member(holder, key, life).public_bytes(PEM)


def _describe(row: Any, key: str | None) -> Member:
    expires = datetime.fromtimestamp(round(row.expires), UTC)
    if row.revoked or row.expires < time.time():
        return Member(row.name, row.role, "revoked" if row.revoked else "expired", expires, key)
    if row.first_certificate:
        return Member(row.name, row.role, "enrolled", expires, key)
    return Member(row.name, row.role, "invited", expires, key)


def _update(connection: Connection, rows: ColumnElement[bool], **values: object) -> None:
    connection.execute(update(MEMBERS).where(rows).values(values))


def _row_of(holder: Identity) -> ColumnElement[bool]:
    return MEMBERS.c.enrolment == holder.enrolment


def _is_live(name: str) -> ColumnElement[bool]:
    return (MEMBERS.c.name == name) & MEMBERS.c.revoked.is_(None)


def _live_row(connection: Connection, holder: Identity) -> Any:
    row = connection.execute(select(MEMBERS).where(_row_of(holder))).first()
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
