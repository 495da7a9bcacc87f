"""Serves Prometheus metrics of nodes, calls, faults and jobs, if the settings give a port."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from coordinator.server.faults import SUMMARIES
from coordinator.server.job_queue import JobQueue
from coordinator.server.status import status_of
from coordinator.settings import CoordinatorSettings
from protocol.errors import RefusedError, RunError
from protocol.logs import log_event


@contextmanager
def serving_metrics(
    queue: JobQueue, calls: Counter[tuple[str, str]], settings: CoordinatorSettings
) -> Iterator[None]:
    """Serve the metrics over plain HTTP while the block lasts."""
    try:
        from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
    except ImportError:
        raise RefusedError(
            "Metrics need prometheus-client. Install Sponge with its `metrics` extra."
        ) from None

    host, port = settings.metrics_listen, settings.metrics_port or 0
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_Collector(queue, calls))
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


@dataclass(eq=False)
class _Collector:
    """A Prometheus collector that reads the job queue and the count of calls."""

    queue: JobQueue
    calls: Counter[tuple[str, str]]

    def collect(self) -> Iterator[Any]:
        """Yield the current value of every metric."""
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        leases = self.queue.leases
        connected = sum(leases.connected_node(name) is not None for name in list(leases.nodes))
        yield GaugeMetricFamily("sponge_nodes_connected", "Nodes heard lately", connected)
        calls = CounterMetricFamily("sponge_calls", "Calls answered", labels=["call", "status"])
        for labels, count in list(self.calls.items()):
            calls.add_metric(labels, count)
        yield calls

        found = Counter(fault.kind for fault in set(self.queue.finder.examine()))
        faults = GaugeMetricFamily("sponge_faults", "The coordinator's own faults", labels=["kind"])
        for kind in SUMMARIES:
            faults.add_metric([kind], found[kind])
        yield faults
        failing = GaugeMetricFamily(
            "sponge_node_faults", "Why connected nodes fail", labels=["clinic", "cause"]
        )
        for clinic in list(leases.nodes):
            if node := leases.connected_node(clinic):
                for cause in filter(None, {node.condition.fault, *node.condition.causes.values()}):
                    failing.add_metric([clinic, cause], 1)
        yield failing
        # The page must still be served when the fault is that the studies cannot be read.
        with suppress(RefusedError, RunError, OSError):
            yield from self._study_metrics()

    def _study_metrics(self) -> Iterator[Any]:
        from prometheus_client.core import GaugeMetricFamily

        jobs = GaugeMetricFamily("sponge_jobs", "Jobs by state", labels=["study", "state"])
        skips = GaugeMetricFamily("sponge_skips", "Skips so far", labels=["study"])
        marks = GaugeMetricFamily("sponge_marks", "Marks on clinics", labels=["study"])
        for history in self.queue.registry.histories().values():
            status = status_of(history, self.queue.leases)
            phases = [job.phase for job in status.jobs]
            counts = {"planned": status.jobs_planned, "done": status.jobs_done}
            counts |= {phase: phases.count(phase) for phase in ("awaiting approval", "stuck")}
            for state, count in counts.items():
                jobs.add_metric([status.name, state], count)
            actions = [change.action for change in status.changes]
            skips.add_metric([status.name], actions.count("skip"))
            marks.add_metric([status.name], actions.count("mark"))
        yield from (jobs, skips, marks)
