"""The gRPC client with which nodes, operators and auditors call the coordinator and move files."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, cast

import grpc
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc

from protocol.checkpoints.manifest import FileRef
from protocol.checkpoints.store import DamagedTransferError, FileStore, PartialFile, read_chunks
from protocol.errors import AccessError, RefusedError, TransportError, UnknownCallError
from protocol.rpc import limits
from protocol.rpc import sponge_v1_pb2 as wire
from protocol.rpc.credentials import Credentials, proxy_address, proxy_for, proxy_headers
from protocol.rpc.diagnostics import diagnose_connection
from protocol.rpc.sponge_v1_pb2_grpc import CoordinatorStub
from protocol.signing.chain import SignedCheckpoint

_METADATA = ((limits.VERSION_KEY, limits.VERSION), (limits.REVISION_KEY, str(limits.REVISION)))
_OPTIONS = [
    *limits.SHARED_OPTIONS,
    # A new channel must really dial, and not inherit a failed channel's back-off.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.service_config_disable_resolution", 1),
    # gRPC would keep a copy of each upload, to retry it by itself.
    ("grpc.enable_retries", 0),
    # `proxy_for` chooses the proxy. gRPC's own choice would let `no_proxy` overrule a setting.
    ("grpc.enable_http_proxy", 0),
]


class Client(AbstractContextManager["Client"]):
    """A connection to the coordinator, over mutual TLS. It dials out, and never listens.

    Calls are made as in `client.stub.Take(request)`. A call raises `RefusedError` if it was
    refused, and `TransportError` if trying again may work.
    """

    def __init__(self, credentials: Credentials, proxy: str | None = None) -> None:
        self.credentials = credentials
        self.proxy = proxy_for(credentials.address, proxy)
        self._channel: grpc.Channel | None = None
        self._lock = threading.Lock()

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def stub(self) -> CoordinatorStub:
        """The calls of `sponge_v1.proto`. Do not keep it: a failure replaces the connection."""
        with self._lock:
            return CoordinatorStub(self._open_channel())

    def health(self) -> int:
        """Return the serving status that the standard gRPC health service reports."""
        with self._lock:
            stub = health_pb2_grpc.HealthStub(self._open_channel())
        return int(stub.Check(health_pb2.HealthCheckRequest(service=limits.SERVICE)).status)

    def close(self) -> None:
        """End all calls in progress. The next call dials again, with the current credentials."""
        with self._lock:
            channel, self._channel = self._channel, None
        if channel:
            channel.close()

    def _open_channel(self) -> grpc.Channel:
        """Return the channel, wrapped for a stub. Hold the lock until the stub has been built."""
        if self._channel is None:
            credentials = self.credentials
            try:
                credentials.require_valid()
            except RefusedError as error:
                raise AccessError(str(error)) from None
            pems = (credentials.authority, credentials.key, credentials.certificate)
            tls = grpc.ssl_channel_credentials(*(pem.encode() for pem in pems))
            peer, tunnel = _route(credentials.address, self.proxy)
            self._channel = grpc.secure_channel(f"dns:///{peer}", tls, [*_OPTIONS, *tunnel])
        return cast(grpc.Channel, _ChannelWrapper(self._channel, self._translating_errors))

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        """Turn a failed call's gRPC status into one of Sponge's errors."""
        try:
            yield
        except ValueError:
            raise TransportError("The connection was closed during a call.") from None
        except grpc.RpcError as error:
            code, details = error.code(), error.details() or ""
            if code == StatusCode.UNIMPLEMENTED:
                raise UnknownCallError(
                    f"{self.credentials.address} does not know this call: its version is "
                    "incompatible. Install the same release of Sponge at both ends."
                ) from None
            if code in (StatusCode.UNAUTHENTICATED, StatusCode.FAILED_PRECONDITION):
                raise AccessError(details) from None
            refused = code in (StatusCode.INVALID_ARGUMENT, StatusCode.PERMISSION_DENIED)
            if refused or "larger than max" in details:
                raise RefusedError(details) from None
            if code in (StatusCode.ABORTED, StatusCode.RESOURCE_EXHAUSTED):
                raise TransportError(details) from None
            if code != StatusCode.CANCELLED:
                self.close()
            raise TransportError(self._describe_failure(code)) from None

    def _describe_failure(self, code: StatusCode) -> str:
        if code == StatusCode.UNAVAILABLE:
            for check in diagnose_connection(self.credentials, self.proxy):
                if not check.passed:
                    return check.detail
        return f"The connection to {self.credentials.address} broke ({code.name}). Try again."


def _route(address: str, proxy: str | None) -> tuple[str, list[tuple[str, str]]]:
    """Return the address to dial, and the options that tunnel on to `address` from a proxy."""
    if not proxy:
        return address, []
    # The authority is the name that TLS expects in the server's certificate.
    tunnel = [("grpc.http_connect_server", address), ("grpc.default_authority", address)]
    for name, value in proxy_headers(proxy).items():
        tunnel.append(("grpc.http_connect_headers", f"{name}:{value}"))
    return proxy_address(proxy), tunnel


class _ChannelWrapper:
    """Gives each call of a generated stub the protocol version, a deadline and Sponge's errors.

    `grpc.intercept_channel` is not used because it registers a method only when the method is
    called, and by then another thread may have closed the channel.
    """

    def __init__(self, channel: Any, errors: Callable[[], AbstractContextManager[None]]) -> None:
        self._channel = channel
        self._errors = errors

    def unary_unary(self, path: str, **options: Any) -> Callable[[Any], Any]:
        """Wrap a call that has one request and one reply."""
        return self._wrap(self._channel.unary_unary(path, **options), limits.CALL_SECONDS)

    def stream_unary(self, path: str, **options: Any) -> Callable[[Any], Any]:
        """Wrap a call that streams its requests."""
        return self._wrap(self._channel.stream_unary(path, **options), limits.TRANSFER_SECONDS)

    def unary_stream(self, path: str, **options: Any) -> Callable[[Any], Iterator[Any]]:
        """Wrap a call that streams its replies, and cancel it if the caller stops reading."""
        start = self._wrap(self._channel.unary_stream(path, **options), limits.TRANSFER_SECONDS)

        def stream(request: Any) -> Iterator[Any]:
            replies = start(request)
            with self._errors():
                try:
                    yield from replies
                finally:
                    replies.cancel()

        return stream

    def _wrap(self, method: Callable[..., Any], seconds: float) -> Callable[[Any], Any]:
        def call(request: Any) -> Any:
            with self._errors():
                return method(request, timeout=seconds, metadata=_METADATA)

        return call


def push(client: Client, job: str, file: FileRef, path: Path) -> None:
    """Upload a file, resuming any earlier attempt. `job` is empty for the file of a genesis."""
    upload = wire.Upload(job=job, sha256=file.sha256, size=file.size)
    offset = client.stub.Prepare(upload).offset
    if offset == file.size:
        return

    def pieces() -> Iterator[wire.Piece]:
        yield wire.Piece(upload=upload, offset=offset)
        yield from (wire.Piece(content=chunk) for chunk in read_chunks(path, offset))

    try:
        client.stub.Push(pieces())
    except RefusedError:
        if not offset or client.stub.Prepare(upload).offset:
            raise
        # The part that the coordinator already had was damaged, and it has deleted that part.
        push(client, job, file, path)


def pull(client: Client, study: str, file: FileRef, store: FileStore) -> None:
    """Download a file that `store` lacks, resuming any earlier attempt.

    The file is not synced to disk, because a store checks the digest of each file that it reads.
    """
    partial = PartialFile(store.folder, file)
    partial.path.unlink(missing_ok=True)
    offset = partial.offset
    chunks = client.stub.Pull(wire.PullRequest(study=study, sha256=file.sha256, offset=offset))
    try:
        partial.receive(offset, (chunk.content for chunk in chunks))
    except DamagedTransferError:
        if not offset:
            raise
        # A power cut may have damaged the part that was here before.
        pull(client, study, file, store)


def pull_chain(client: Client, study: str, checkpoint: str) -> list[SignedCheckpoint]:
    """Download a checkpoint's signed ancestry. The caller must verify it with `chain_fault`."""
    replies = client.stub.Chain(wire.ChainQuery(study=study, checkpoint=checkpoint))
    steps = (reply.step for reply in islice(replies, limits.LONGEST_CHAIN))
    return [SignedCheckpoint.parse(step, "The coordinator's chain") for step in steps]


def with_retries(transfer: Callable[[], None]) -> None:
    """Run `transfer` up to five times while the connection fails, for a user who is waiting."""
    for seconds in (1, 2, 4, 8):
        with suppress(TransportError):
            return transfer()
        time.sleep(seconds)
    return transfer()
