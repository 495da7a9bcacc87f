"""The server's port, limit on connections, metrics and background chores."""

import socket
from urllib.request import ProxyHandler, build_opener

import pytest

from coordinator.server import server
from protocol.errors import TransportError
from protocol.rpc import sponge_v1_pb2 as wire
from tests.support.live import do_all_jobs, do_next_job
from tests.support.pilot.local_pilot import free_port
from tests.support.processes import wait_until


def test_health_reports_whether_the_server_is_serving(cli, live):
    assert cli("coordinator", "health", live.path).out == "serving\n"
    cli("coordinator", "serve", live.path).refused("port is taken")
    live.server.close()
    cli("coordinator", "health", live.path).refused("No connection", "serving", status=1)


def test_metrics_count_nodes_jobs_and_calls(start):
    port = free_port()
    live = start(metrics_port=port)
    live.submit(["a"])
    do_next_job(live.caller("a"))
    page = build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics").read().decode()
    assert "sponge_nodes_connected 1.0" in page
    assert 'sponge_jobs{state="done",study="blank"} 1.0' in page
    assert 'sponge_calls_total{call="Finish",status="OK"} 1.0' in page


def test_connections_past_the_limit_are_turned_away(start, monkeypatch):
    limit = {"grpc.max_allowed_incoming_connections": 3}
    monkeypatch.setattr(server, "_OPTIONS", list((dict(server._OPTIONS) | limit).items()))
    live = start()
    clients = [live.client() for _ in range(4)]
    assert all(client.stub.Hello(wire.Empty()).software for client in clients[:3])
    with pytest.raises(TransportError, match="TLS handshake"):
        clients[3].stub.Hello(wire.Empty())


def test_the_server_applies_the_rule_and_publishes_even_with_mlflow_down(start, request):
    request.addfinalizer((deaf := socket.socket()).close)
    deaf.bind(("127.0.0.1", 0))
    live = start(upkeep=True, lease="600s", mlflow=f"http://127.0.0.1:{deaf.getsockname()[1]}")
    live.submit(["a", "b"])
    b = live.caller("b")
    b.beat()
    live.submit(["a", "b"], name="impatient", absent={"action": "skip", "after": "0.5s"})
    wait_until(
        lambda: do_all_jobs(b) or live.operator.status()[1].state == "finished with skips", "a skip"
    )
    report = live.path / "studies/impatient/report.html"
    wait_until(
        lambda: report.exists() and "its node was silent" in report.read_text("utf-8"), "the report"
    )
    assert live.operator.status()[0].state == "running"
