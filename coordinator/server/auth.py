"""Who is calling, and whether they may: checked anew at every call."""

import threading
import time
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import grpc
from cryptography import x509

from coordinator.identity.members import Members
from protocol.errors import AccessError, RefusedError, TransportError
from protocol.rpc import limits
from protocol.signing.certificates import Identity

CALLS_A_SECOND = 100
BURST = 300
TRANSFERS = 16
TRANSFERS_OF_ONE_MEMBER = 4


class ForbiddenError(RefusedError):
    """The caller is known, and has no right to this."""


class VersionError(AccessError):
    """The caller speaks another version of the protocol."""


class BusyError(TransportError):
    """A limit on rate or connections is reached."""


class Authorizer:
    def __init__(self, members: Members) -> None:
        self.members = members
        self._allowance: dict[str, tuple[float, float]] = {}
        self._transfers: Counter[str] = Counter()
        self._lock = threading.Lock()

    def admit(self, context: grpc.ServicerContext, roles: Collection[str]) -> Identity:
        """TLS has shown that the certificate is ours, but only when the connection was opened."""
        pem: Any = next(iter(context.auth_context()["x509_pem_cert"]))
        certificate = x509.load_pem_x509_certificate(pem)
        holder = Identity.of(certificate)
        self._count_call(holder)
        version = dict(context.invocation_metadata()).get(limits.VERSION_KEY, "none")
        if version != limits.VERSION:
            raise VersionError(
                f"Incompatible version: the caller speaks protocol {version[:20]!s}, and the "
                f"coordinator {limits.VERSION}. Install the same release of Sponge at both ends."
            )
        if datetime.now(UTC) > certificate.not_valid_after_utc:
            raise AccessError("The certificate has expired. Ask the operator for a new token.")
        self.members.require_live(holder)
        if holder.role not in roles:
            raise ForbiddenError(
                f"'{holder.name}' has the role {holder.role}, which may not do this."
            )
        return holder

    @contextmanager
    def transferring(self, holder: Identity) -> Iterator[None]:
        """Slow transfers must leave threads free for heartbeats."""
        with self._lock:
            own = self._transfers[holder.enrolment]
            if own >= TRANSFERS_OF_ONE_MEMBER or self._transfers.total() >= TRANSFERS:
                raise BusyError("The coordinator is at its limit of transfers. Try again shortly.")
            self._transfers[holder.enrolment] += 1
        try:
            yield
        finally:
            with self._lock:
                self._transfers[holder.enrolment] -= 1

    def _count_call(self, holder: Identity) -> None:
        with self._lock:
            now = time.monotonic()
            calls, then = self._allowance.get(holder.enrolment, (BURST, now))
            calls = min(BURST, calls + (now - then) * CALLS_A_SECOND)
            self._allowance[holder.enrolment] = (calls - 1 if calls >= 1 else calls, now)
        if calls < 1:
            raise BusyError(f"Over {CALLS_A_SECOND} calls a second. Slow down.")
