"""Prometheus metrics, for those who ask for them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from coordinator.server.dispatch import Dispatch
from coordinator.server.job_queue import JobQueue
from coordinator.server.status import status_of
from coordinator.settings import CoordinatorSettings
from protocol.errors import RefusedError
from protocol.logs import log_event


@contextmanager
def serving_metrics(
    desk: JobQueue, dispatch: Dispatch, settings: CoordinatorSettings
) -> Iterator[None]:
    try:
        from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
    except ImportError:
        raise RefusedError(
            "Metrics need prometheus-client. Install Sponge with its `metrics` extra."
        ) from None

    registry, host, port = CollectorRegistry(), settings.metrics_listen, settings.metrics_port or 0
    ProcessCollector(registry=registry)
    registry.register(_Collector(desk, dispatch))
    try:
        server, _ = start_http_server(port, host, registry)
    except OSError as error:
        raise RefusedError(
            f"Cannot serve metrics on {host}, port {port}: {error.strerror}. Choose another port."
        ) from None
    log_event("serving_metrics", listen=host, port=server.server_port)
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()


class _Collector:
    def __init__(self, desk: JobQueue, dispatch: Dispatch) -> None:
        self.desk = desk
        self.dispatch = dispatch

    def collect(self) -> Iterator[Any]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        leases = self.desk.leases
        yield GaugeMetricFamily("sponge_nodes_connected", "Nodes heard lately", leases.connected())
        calls = CounterMetricFamily("sponge_calls", "Calls answered", labels=["call", "status"])
        for labels, count in list(self.dispatch.calls.items()):
            calls.add_metric(labels, count)
        yield calls

        jobs = GaugeMetricFamily("sponge_jobs", "Jobs by state", labels=["study", "state"])
        skips = GaugeMetricFamily("sponge_skips", "Skips so far", labels=["study"])
        for history in self.desk.registry.histories().values():
            status = status_of(history, leases)
            phases = [job.phase for job in status.jobs]
            counts = {"planned": status.jobs_planned, "done": status.jobs_done}
            counts |= {phase: phases.count(phase) for phase in ("awaiting approval", "stuck")}
            for state, count in counts.items():
                jobs.add_metric([status.name, state], count)
            skips.add_metric([status.name], sum(c.action == "skip" for c in status.changes))
        yield from (jobs, skips)
