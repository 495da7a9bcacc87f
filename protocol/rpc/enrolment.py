"""Getting a certificate, and renewing it. The key is made here, and never sent."""

import sys
from contextlib import suppress
from pathlib import Path

from protocol.errors import RefusedError
from protocol.files import write_atomically
from protocol.rpc import sponge_v1_pb2 as wire
from protocol.rpc.client import Client
from protocol.rpc.credentials import IDENTITY_FILE, Credentials
from protocol.signing.certificates import (
    INVITED,
    Key,
    due_for_renewal,
    key_pem,
    load_key,
    new_key,
    signing_request,
)
from protocol.signing.signatures import Signer


def enrol(folder: Path, token: str, roles: tuple[str, ...], proxy: str | None) -> Credentials:
    """Trade `token`, which must be for one of `roles`, for an identity in `folder`."""
    invitation = Credentials.from_token(token)
    invitation.require_valid()
    kind, _, role = invitation.identity.role.partition(" ")
    if kind != INVITED or role not in roles:
        command = "node" if role == "node" else "study"
        raise RefusedError(f"That token is for the role {role}. Use `sponge {command} enroll`.")
    _require_same_member(folder, invitation)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Kept first, so that a reply which is lost on the way can be asked for again.
    pending = folder / f".enrolling-{invitation.identity.enrolment[:32].encode().hex()}.key"
    if not pending.exists():
        write_atomically(pending, key_pem(new_key()), private=True)
    signer = Signer.of_folder(folder).fingerprint
    try:
        with Client(invitation, proxy) as link:
            credentials = _certified(link, "Enroll", load_key(pending.read_bytes()), signer)
    except RefusedError:
        pending.unlink()
        raise
    credentials.save(folder)
    pending.unlink()
    return credentials


def renew_if_due(link: Client, folder: Path) -> bool:
    """With a new key. The earlier certificate stays good, so a failure here loses nothing."""
    if not due_for_renewal(link.credentials.parsed):
        return False
    renewed = _certified(link, "Renew", new_key())
    renewed.save(folder)
    link.credentials = renewed
    link.close()
    return True


def _certified(link: Client, method: str, key: Key, signer: str = "") -> Credentials:
    reply = link.call(method, wire.SigningRequest(pem=signing_request(key), signer=signer))
    changes = {"certificate": reply.pem.decode(), "key": key_pem(key).decode()}
    credentials = link.credentials.model_copy(update=changes)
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


def read_token(given: str) -> str:
    """`given` is the token, the name of a file that holds it, or `-` for standard input."""
    if given == "-":
        return sys.stdin.read()
    with suppress(OSError, ValueError):
        content = Path(given).read_bytes()
        return content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8")
    return given
