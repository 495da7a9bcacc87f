"""Gets and renews a member's certificate. The private key is made here, and never sent."""

import sys
from contextlib import suppress
from pathlib import Path

from protocol.errors import RefusedError
from protocol.files import write_atomically
from protocol.rpc import sponge_v1_pb2 as wire
from protocol.rpc.client import Client
from protocol.rpc.credentials import IDENTITY_FILE, Credentials
from protocol.signing import certificates
from protocol.signing.signatures import Signer


def enrol(folder: Path, token: str, roles: tuple[str, ...], proxy: str | None) -> Credentials:
    """Exchange `token`, which must be for one of `roles`, for credentials saved in `folder`."""
    invitation = Credentials.from_token(token)
    invitation.require_valid()
    kind, _, role = invitation.identity.role.partition(" ")
    if kind != certificates.INVITED or role not in roles:
        command = "node" if role == "node" else "study"
        raise RefusedError(f"That token is for the role {role}. Use `sponge {command} enroll`.")
    _require_same_member(folder, invitation)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # The key is saved before the call, so that a lost reply can be asked for again.
    pending = folder / f".enrolling-{invitation.identity.enrolment[:32].encode().hex()}.key"
    if not pending.exists():
        write_atomically(pending, certificates.key_pem(certificates.new_key()), private=True)
    signer = Signer.of_folder(folder).fingerprint
    try:
        with Client(invitation, proxy) as client:
            key = certificates.load_key(pending.read_bytes())
            reply = client.stub.Enroll(
                wire.SigningRequest(pem=certificates.signing_request(key), signer=signer)
            )
            credentials = _with_certificate(invitation, reply, key)
    except RefusedError:
        pending.unlink()
        raise
    credentials.save(folder)
    pending.unlink()
    return credentials


def renew_if_due(client: Client, folder: Path) -> bool:
    """Renew the certificate and key if due. The old ones stay valid, so a failure is harmless."""
    if not certificates.due_for_renewal(client.credentials.parsed_certificate):
        return False
    key = certificates.new_key()
    reply = client.stub.Renew(wire.SigningRequest(pem=certificates.signing_request(key)))
    renewed = _with_certificate(client.credentials, reply, key)
    renewed.save(folder)
    client.credentials = renewed
    client.close()
    return True


def _with_certificate(
    earlier: Credentials, reply: wire.Certificate, key: certificates.Key
) -> Credentials:
    changes = {"certificate": reply.pem.decode(), "key": certificates.key_pem(key).decode()}
    credentials = earlier.model_copy(update=changes)
    credentials.require_valid()
    return credentials


def _require_same_member(folder: Path, invitation: Credentials) -> None:
    try:
        earlier = Credentials.load(folder, "node")
        member = (earlier.identity.name, earlier.authority)
    except ValueError:
        return
    if member != (invitation.identity.name, invitation.authority):
        raise RefusedError(
            f"{folder} is enrolled as '{member[0]}' already, and this token is for another member "
            f"or coordinator. Name a new folder, or delete {folder / IDENTITY_FILE}."
        )


def read_token(source: str) -> str:
    """Return the token, given as itself, as the name of a file, or as `-` for standard input."""
    if source == "-":
        return sys.stdin.read()
    with suppress(OSError, ValueError):
        content = Path(source).read_bytes()
        return content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8")
    return source
