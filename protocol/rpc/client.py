"""A member's link to the coordinator. It only ever dials out."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from protocol.errors import AccessError, RefusedError, TransportError
from protocol.rpc import limits
from protocol.rpc.address import proxy_for
from protocol.rpc.credentials import Credentials
from protocol.rpc.diagnostics import diagnose_connection
from protocol.rpc.methods import METHODS

Code = grpc.StatusCode


def with_retries(transfer: Callable[[], None]) -> None:
    """For a command that someone is waiting for: go on after a few breaks, and then give up."""
    for seconds in (1, 2, 4, 8):
        with suppress(TransportError):
            return transfer()
        time.sleep(seconds)
    return transfer()


class Client:
    """Raises `RefusedError` if a call was refused, and `TransportError` if a retry may work."""

    def __init__(self, credentials: Credentials, proxy: str | None = None) -> None:
        self.credentials = credentials
        self.proxy = proxy_for(credentials.address, proxy)
        self._channel: grpc.Channel | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Calls in progress fail. The next one dials again, with the credentials of that time."""
        with self._lock:
            channel, self._channel = self._channel, None
        if channel:
            channel.close()

    def call(self, method: str, request: object) -> Any:
        """`request` is a message, or an iterator of them."""
        with self._explained():
            return self._start(method, request)

    def stream(self, method: str, request: object) -> Iterator[Any]:
        with self._explained():
            replies = self._start(method, request)
            try:
                yield from replies
            finally:
                replies.cancel()

    def health(self) -> int:
        """The answer of the standard health service."""
        with self._explained():
            request = health_pb2.HealthCheckRequest(service=limits.SERVICE)
            stub = health_pb2_grpc.HealthStub(self._open())
            return int(stub.Check(request, timeout=limits.CALL_SECONDS).status)

    def _start(self, name: str, request: object) -> Any:
        method, channel = METHODS[name], self._open()
        seconds = limits.CALL_SECONDS if method.shape == "unary_unary" else limits.TRANSFER_SECONDS
        try:
            stub = getattr(channel, method.shape)(
                f"/{limits.SERVICE}/{name}",
                request_serializer=method.request.SerializeToString,
                response_deserializer=method.reply.FromString,
            )
            return stub(request, timeout=seconds, metadata=[(limits.VERSION_KEY, limits.VERSION)])
        except ValueError:
            raise TransportError("The link was closed during a call.") from None

    def _open(self) -> grpc.Channel:
        with self._lock:
            if self._channel is None:
                own = self.credentials
                try:
                    own.require_valid()
                except RefusedError as error:
                    raise AccessError(str(error)) from None
                pems = (pem.encode() for pem in (own.authority, own.key, own.certificate))
                options = [
                    *limits.SHARED_OPTIONS,
                    ("grpc.http_proxy", self.proxy)
                    if self.proxy
                    else ("grpc.enable_http_proxy", 0),
                    # A new channel must really dial, and not inherit a failed one's back-off.
                    ("grpc.use_local_subchannel_pool", 1),
                    ("grpc.service_config_disable_resolution", 1),
                    # gRPC would keep a copy of each upload, to retry it by itself.
                    ("grpc.enable_retries", 0),
                ]
                secrets = grpc.ssl_channel_credentials(*pems)
                self._channel = grpc.secure_channel(f"dns:///{own.address}", secrets, options)
            return self._channel

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            code, details = error.code(), error.details() or ""
            if code == Code.UNIMPLEMENTED:
                raise AccessError(
                    f"{self.credentials.address} does not know this call: its version is "
                    "incompatible. Install the same release of Sponge at both ends."
                ) from None
            if code in (Code.UNAUTHENTICATED, Code.FAILED_PRECONDITION):
                raise AccessError(details) from None
            if (
                code in (Code.INVALID_ARGUMENT, Code.PERMISSION_DENIED)
                or "larger than max" in details
            ):
                raise RefusedError(details) from None
            if code in (Code.ABORTED, Code.RESOURCE_EXHAUSTED):
                raise TransportError(details) from None
            if code != Code.CANCELLED:
                self.close()
            raise TransportError(self._cause(code)) from None

    def _cause(self, code: grpc.StatusCode) -> str:
        if code == Code.UNAVAILABLE:
            for finding in diagnose_connection(self.credentials, self.proxy):
                if not finding.passed:
                    return finding.detail
        return f"The link to {self.credentials.address} broke ({code.name}). Try again."
