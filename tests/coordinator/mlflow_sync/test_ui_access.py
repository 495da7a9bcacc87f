"""Which `Host` and `Origin` headers `sponge ui` lets in, as judged by MLflow's own checks."""

import socket
from contextlib import closing
from http.client import HTTPConnection
from types import SimpleNamespace

import psutil
import pytest
from mlflow.server.security_utils import is_allowed_host_header, should_block_cors_request

from coordinator.mlflow_sync.store import EmbeddedStore, serving_ui
from coordinator.mlflow_sync.ui_access import access_settings, names_of


@pytest.fixture(autouse=True)
def _a_machine_on_a_network(monkeypatch):
    addresses = {"203.0.113.7": socket.AF_INET, "2001:db8::7%eth0": socket.AF_INET6}
    entries = [SimpleNamespace(address=text, family=family) for text, family in addresses.items()]
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: {"eth0": entries})
    monkeypatch.setattr(socket, "gethostname", lambda: "Lab")
    monkeypatch.setattr(socket, "getfqdn", lambda _name: "lab.example.org")


def allowed(header, host, address, port=5000, **given):
    """Return whether MLflow takes `header` as a host, and as the origin of a POST."""
    hosts, origins = access_settings(names_of(host, address), port, given).values()
    return (
        is_allowed_host_header(hosts.split(","), header),
        not should_block_cors_request(f"http://{header}", "POST", origins.split(",")),
    )


@pytest.mark.parametrize(
    "name", ["localhost", "lab", "lab.local", "lab.example.org", "203.0.113.7", "[2001:db8::7]"]
)
def test_on_all_addresses_it_answers_to_each_name_of_the_machine(name):
    assert allowed(f"{name}:5000", "0.0.0.0", "0.0.0.0") == (True, True)
    assert allowed(name, "::", "::", port=80) == (True, True)


@pytest.mark.parametrize("name", ["other.example", "lab.other.example", "203.0.113.7.example"])
def test_another_name_is_refused(name):
    assert allowed(f"{name}:5000", "0.0.0.0", "0.0.0.0") == (False, False)


def test_another_site_on_the_network_or_the_machine_may_not_post():
    assert allowed("lab:8080", "0.0.0.0", "0.0.0.0") == (True, False)
    assert allowed("10.0.0.9:5000", "0.0.0.0", "0.0.0.0") == (True, False)


def test_a_named_host_is_allowed_and_loopback_adds_no_name():
    assert allowed("audit.example:5000", "Audit.example", "203.0.113.7") == (True, True)
    assert allowed("lab:5000", "127.0.0.1", "127.0.0.1") == (False, False)


def test_mlflows_variable_adds_names():
    given = {"MLFLOW_SERVER_ALLOWED_HOSTS": "alias.example, gate.example:8000,*.example.net"}
    for header in ("alias.example:5000", "gate.example:8000", "lab:5000"):
        assert allowed(header, "0.0.0.0", "0.0.0.0", **given) == (True, True)
    assert allowed("a.example.net", "0.0.0.0", "0.0.0.0", **given) == (True, False)


@pytest.mark.fleet
def test_the_server_takes_the_settings(tmp_path, monkeypatch, forked):
    def search(host, origin):
        headers = {"Host": host, "Origin": f"http://{origin}", "Content-Type": "application/json"}
        with closing(HTTPConnection(own)) as server:
            server.request("POST", "/ajax-api/2.0/mlflow/runs/search", "{}", headers)
            return server.getresponse().status

    monkeypatch.setenv("MLFLOW_SERVER_ALLOWED_HOSTS", "alias.example")
    EmbeddedStore(tmp_path).client()
    # By itself MLflow knows only 127.0.0.1 of the loopback addresses.
    with serving_ui(tmp_path, "127.0.0.2", 0) as address:
        own = address.removeprefix("http://")
        alias, other = (own.replace("127.0.0.2", f"{name}.example") for name in ("alias", "other"))
        pairs = [(own, own), (alias, alias), (other, own), (own, other)]
        assert [search(*pair) for pair in pairs] == [200, 200, 403, 403]
