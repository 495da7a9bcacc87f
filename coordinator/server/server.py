"""Starts and stops the coordinator's gRPC server, with its TLS, metrics and background chores."""

import ctypes
import platform
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from coordinator.background import repeating
from coordinator.identity.members import Members
from coordinator.registry.authority import Authority
from coordinator.run_folder import RunFolder
from coordinator.server.faults import FaultFinder
from coordinator.server.interceptor import TRANSFERS, Authorizer, Interceptor, Tap
from coordinator.server.job_queue import JobQueue
from coordinator.server.metrics import serving_metrics
from coordinator.server.service import Service
from coordinator.server.upkeep import Upkeep
from coordinator.settings import CoordinatorSettings
from protocol.errors import RefusedError
from protocol.logs import log_event
from protocol.rpc import limits
from protocol.rpc.credentials import address_of
from protocol.rpc.sponge_v1_pb2_grpc import add_CoordinatorServicer_to_server
from protocol.signing.certificates import PEM, due_for_renewal, key_pem, new_key

MOST_CONNECTIONS = 1000
MOST_CALLS_AT_ONCE = 2000

_THREADS = TRANSFERS + 16
_OPTIONS = [
    *limits.SHARED_OPTIONS,
    ("grpc.http2.min_ping_interval_without_data_ms", limits.PING_SECONDS * 500),
    ("grpc.max_allowed_incoming_connections", MOST_CONNECTIONS),
    ("grpc.max_concurrent_streams", 16),
    ("grpc.server_handshake_timeout_ms", 30_000),
    # Without this a second server would share the port, and get half of the calls.
    ("grpc.so_reuseport", 0),
    # gRPC would widen its window until much of a fast upload waits in memory.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 4 * 2**20),
]
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


@contextmanager
def serving(
    run: RunFolder, settings: CoordinatorSettings, upkeep: bool = True, tap: Tap | None = None
) -> Iterator[int]:
    """Serve while the block lasts, and yield the port. `upkeep` runs the background chores."""
    queue, authority = JobQueue(run.registry, settings, run.seals), run.registry.authority()
    queue.uploads.keep_only({job for history in run.histories() for job in history.ready_by_id()})
    for history in run.histories():
        run.registry.judge_and_average(history.id)
    authorizer = Authorizer(Members(run.registry, settings))
    interceptor = Interceptor(authorizer, queue.finder, tap)
    server = grpc.server(
        ThreadPoolExecutor(_THREADS),
        interceptors=[interceptor],
        options=_OPTIONS,
        maximum_concurrent_rpcs=MOST_CALLS_AT_ONCE,
    )
    add_CoordinatorServicer_to_server(Service(queue, authorizer), server)
    health_service = _HealthService(queue.finder)
    health_pb2_grpc.add_HealthServicer_to_server(health_service, server)
    address = address_of(settings.listen, settings.listen_port)
    try:
        port = server.add_secure_port(address, _renewing_credentials(authority, settings))
    except RuntimeError:
        raise RefusedError(
            f"Cannot listen on {address}: the port is taken, or the address is not this machine's. "
            f"Change `listen` or `port` in {run.settings_file}."
        ) from None

    with ExitStack() as stack:
        if settings.metrics_port is not None:
            stack.enter_context(serving_metrics(queue, interceptor.calls, settings))
        server.start()
        stack.callback(log_event, "stopped")
        stack.callback(lambda: server.stop(grace=2).wait())
        stack.callback(health_service.enter_graceful_shutdown)
        if upkeep:
            chores = Upkeep(run, queue)
            stack.enter_context(repeating("faults", health_service.update, max(chores.interval, 1)))
            stack.enter_context(repeating("absence", chores.apply_time_limits, chores.interval))
            stack.enter_context(repeating("report", chores.write_reports, 2))
            stack.enter_context(repeating("mlflow", chores.sync_mlflow, 2))
        log_event("serving", listen=settings.listen, port=port)
        yield port


class _HealthService(health.HealthServicer):  # type: ignore[misc]
    """The standard gRPC health service, which says NOT_SERVING while there is a fault."""

    def __init__(self, finder: FaultFinder) -> None:
        super().__init__()
        self._finder = finder
        self.set(limits.SERVICE, health_pb2.HealthCheckResponse.SERVING)

    def update(self) -> None:
        """Examine the coordinator, and publish the outcome."""
        status = "NOT_SERVING" if self._finder.examine() else "SERVING"
        for service in (limits.SERVICE, health.OVERALL_HEALTH):
            self.set(service, health_pb2.HealthCheckResponse.ServingStatus.Value(status))


def _renewing_credentials(
    authority: Authority, settings: CoordinatorSettings
) -> grpc.ServerCredentials:
    """Return TLS credentials that renew themselves. Members pin the authority, so keys may change.

    The server's key is never written to disk.
    """
    certificate = authority.certificate

    def issue() -> grpc.ServerCertificateConfiguration:
        nonlocal certificate
        key = new_key()
        life = settings.certificate_life
        certificate = authority.certify_server(settings.certificate_names, key.public_key(), life)
        pair = (key_pem(key), certificate.public_bytes(PEM))
        return grpc.ssl_server_certificate_configuration([pair], authority.pem.encode())

    def renew() -> Any:
        """Return a new certificate if one is due, or None. gRPC asks before each handshake."""
        return issue() if due_for_renewal(certificate) else None

    return grpc.dynamic_ssl_server_credentials(issue(), renew, require_client_authentication=True)


def share_one_heap() -> None:
    """Make all threads of this process allocate from one glibc heap.

    By default each busy thread gets a heap, which never shrinks. Python's threads take turns
    anyway, so one heap costs little.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)
        # Otherwise each chunk's pages go back to the system, and are faulted in again for the next.
        mallopt(_M_MMAP_THRESHOLD, 4 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 32 * 2**20)
