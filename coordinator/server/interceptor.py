"""What happens around every gRPC call: the caller is authorized, and errors become statuses."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import grpc
from cryptography import x509
from google.protobuf.message import Message
from grpc import StatusCode

from coordinator.identity.members import Members
from coordinator.registry.database import DamagedError
from coordinator.server.faults import SUMMARIES, Fault, FaultFinder
from protocol import errors
from protocol.checkpoints.store import DamagedFileError
from protocol.logs import log_event
from protocol.rpc import limits
from protocol.signing.certificates import INVITED, Identity

CALLS_A_SECOND = 100
BURST = 300
TRANSFERS = 16
TRANSFERS_OF_ONE_MEMBER = 4

_MEMBERS = ("node", "operator", "auditor")
# The roles that may make each call.
RIGHTS = {
    "Enroll": tuple(f"{INVITED} {role}" for role in _MEMBERS),
    **dict.fromkeys(("Renew", "Hello", "Describe", "Pull", "Chain"), _MEMBERS),
    **dict.fromkeys(("Heartbeat", "Take", "Finish", "Checkpoints"), ("node",)),
    **dict.fromkeys(("Prepare", "Push"), ("node", "operator")),
    **dict.fromkeys(("Submit", "Steer"), ("operator",)),
    **dict.fromkeys(("Status", "Examine", "Ledger"), ("operator", "auditor")),
}


Tap = Callable[[str, Message], None]
"""A function that is shown every message, in either direction, with the name of its call."""

# The first match counts, so each error comes before its base class. An error with no status, or
# with no match, is the coordinator's own fault.
_STATUS_OF_ERROR = (
    (DamagedError, None),
    (DamagedFileError, None),
    (errors.VersionError, StatusCode.FAILED_PRECONDITION),
    (errors.AccessError, StatusCode.UNAUTHENTICATED),
    (errors.ForbiddenError, StatusCode.PERMISSION_DENIED),
    (errors.RefusedError, StatusCode.INVALID_ARGUMENT),
    (errors.BusyError, StatusCode.RESOURCE_EXHAUSTED),
    (errors.TransportError, StatusCode.ABORTED),
)


def caller_of(context: grpc.ServicerContext) -> Identity:
    """Return the identity in the caller's TLS certificate."""
    return Identity.of(_certificate_of(context))


def revision_of(context: grpc.ServicerContext) -> int:
    """Return the revision of the protocol that the caller can read."""
    revision = dict(context.invocation_metadata()).get(limits.REVISION_KEY, "")
    return int(revision) if revision.isdigit() and len(revision) < 9 else 1


def _certificate_of(context: grpc.ServicerContext) -> x509.Certificate:
    pem: Any = next(iter(context.auth_context()["x509_pem_cert"]))
    return x509.load_pem_x509_certificate(pem)


class Authorizer:
    """Decides whether a member may make a call, and limits each member's calls and transfers."""

    def __init__(self, members: Members) -> None:
        self.members = members
        self._token_buckets: dict[str, tuple[float, float]] = {}
        self._transfers: Counter[str] = Counter()
        self._lock = threading.Lock()

    def authorize(self, method: str, context: grpc.ServicerContext) -> Identity:
        """Check the caller's rate, version, certificate and role, and return its identity.

        TLS checked the certificate only when the connection opened, and it may since have expired
        or been revoked.
        """
        certificate = _certificate_of(context)
        caller = Identity.of(certificate)
        self._limit_rate(caller)
        version = dict(context.invocation_metadata()).get(limits.VERSION_KEY, "none")
        if version != limits.VERSION:
            raise errors.VersionError(
                f"Incompatible version: the caller speaks protocol {version[:20]!s}, and the "
                f"coordinator {limits.VERSION}. Install the same release of Sponge at both ends."
            )
        if datetime.now(UTC) > certificate.not_valid_after_utc:
            raise errors.AccessError(
                "The certificate has expired. Ask the operator for a new token."
            )
        self.members.require_live(caller)
        if caller.role not in RIGHTS[method]:
            raise errors.ForbiddenError(
                f"'{caller.name}' has the role {caller.role}, which may not do this."
            )
        return caller

    @contextmanager
    def transfer_slot(self, caller: Identity) -> Iterator[None]:
        """Take one of the few slots for transfers, which leave threads free for heartbeats."""
        with self._lock:
            at_member_limit = self._transfers[caller.enrolment] >= TRANSFERS_OF_ONE_MEMBER
            if at_member_limit or self._transfers.total() >= TRANSFERS:
                raise errors.BusyError(
                    "The coordinator is at its limit of transfers. Try again shortly."
                )
            self._transfers[caller.enrolment] += 1
        try:
            yield
        finally:
            with self._lock:
                self._transfers[caller.enrolment] -= 1

    def _limit_rate(self, caller: Identity) -> None:
        with self._lock:
            now = time.monotonic()
            tokens, last_call = self._token_buckets.get(caller.enrolment, (BURST, now))
            tokens = min(BURST, tokens + (now - last_call) * CALLS_A_SECOND)
            self._token_buckets[caller.enrolment] = (tokens - 1 if tokens >= 1 else tokens, now)
        if tokens < 1:
            raise errors.BusyError(f"Over {CALLS_A_SECOND} calls a second. Slow down.")


class Interceptor(grpc.ServerInterceptor):
    """Authorizes and counts each call of the service, and maps its errors to gRPC statuses."""

    def __init__(self, authorizer: Authorizer, finder: FaultFinder, tap: Tap | None) -> None:
        self._authorizer = authorizer
        self._finder = finder
        self._tap = tap
        self.calls: Counter[tuple[str, str]] = Counter()
        """The number of calls so far, by method and status."""

    def intercept_service(self, continuation: Any, details: grpc.HandlerCallDetails) -> Any:
        """Wrap the handler of a call. Other services, such as health, are left as they are."""
        handler = continuation(details)
        service, _, method = details.method.rpartition("/")
        if handler is None or service != f"/{limits.SERVICE}":
            return handler

        def reply(request: Any, context: grpc.ServicerContext) -> Any:
            with self._authorized_call(method, context):
                return (handler.unary_unary or handler.stream_unary)(request, context)

        def stream(request: Any, context: grpc.ServicerContext) -> Iterator[Any]:
            with self._authorized_call(method, context):
                yield from handler.unary_stream(request, context)

        def tap(message: Any) -> Any:
            if self._tap:
                self._tap(method, message)
            return message

        codecs = (
            lambda content: tap(handler.request_deserializer(content)),
            lambda message: handler.response_serializer(tap(message)),
        )
        if handler.response_streaming:
            return grpc.unary_stream_rpc_method_handler(stream, *codecs)
        if handler.request_streaming:
            return grpc.stream_unary_rpc_method_handler(reply, *codecs)
        return grpc.unary_unary_rpc_method_handler(reply, *codecs)

    @contextmanager
    def _authorized_call(self, method: str, context: grpc.ServicerContext) -> Iterator[None]:
        member = None
        try:
            member = self._authorizer.authorize(method, context).name
            yield
            self.calls[method, "OK"] += 1
            self._finder.call_succeeded(method, member)
        except grpc.RpcError:
            self.calls[method, "CANCELLED"] += 1
            context.abort(StatusCode.CANCELLED, "The caller went away.")
        except Exception as error:
            code = next((code for kind, code in _STATUS_OF_ERROR if isinstance(error, kind)), None)
            self.calls[method, (code or StatusCode.INTERNAL).name] += 1
            if code is None:
                context.abort(
                    StatusCode.ABORTED, self._own_fault(method, caller_of(context), error)
                )
            if code != StatusCode.RESOURCE_EXHAUSTED:
                log_event("refused", logging.WARNING, call=method, member=member, cause=str(error))
            context.abort(code, str(error))

    def _own_fault(self, method: str, caller: Identity, error: Exception) -> str:
        """Record a call that the coordinator failed, and return what the caller is told."""
        fault = Fault.of(error)
        log_event("fault", logging.ERROR, call=method, member=caller.name, cause=fault.detail)
        self._finder.call_failed(method, caller.name, fault)
        told = fault.detail if caller.role in RIGHTS["Examine"] else "Its log has the cause."
        return f"The coordinator failed: {SUMMARIES[fault.kind]}. {told}"
