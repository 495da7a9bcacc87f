"""The client resumes transfers, follows the environment's proxy, and redials after a close."""

import base64
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from protocol.checkpoints.store import PartialFile
from protocol.errors import TransportError
from protocol.rpc import limits
from protocol.rpc import sponge_v1_pb2 as wire
from protocol.rpc.client import pull, push
from protocol.rpc.credentials import proxy_for
from tests.support.pilot.blanks import blank_result

BIG = 6_000_000


def test_transfers_go_on_where_they_broke_off(live):
    submission, genesis, _ = live.submit(["a"], BIG)
    a, relay = live.caller("a"), live.relay()
    result, files = blank_result(a.take(), BIG)
    client, head = live.client(a.client.credentials, relay.url), a.keep(files)[1]
    relay.bytes_a_second, first = 10e6, genesis.heads[0].file
    transfers = {
        PartialFile(a.store.folder, first): lambda: pull(client, submission.digest, first, a.store),
        PartialFile(live.run.registry.inbox / result.job, head): lambda: push(
            client, result.job, head, a.store.path(head.sha256)
        ),
    }
    for partial, transfer in transfers.items():
        relay.carried, relay.cut_at = 0, 0.8 * BIG
        with pytest.raises(TransportError):
            transfer()
        live.serve(live.path)
        relay.carried, kept = 0, partial.offset
        transfer()
        assert kept > 0
        assert relay.carried == pytest.approx(BIG - kept, abs=50_000)
    assert a.store.contains(genesis.heads[0].file.sha256)
    a.deliver(result, a.keep(files))
    assert live.run.registry.files.contains(head.sha256)


def test_a_spoilt_part_is_thrown_away_and_the_file_moved_afresh(live):
    submission, genesis, _ = live.submit(["a"])
    a = live.caller("a")
    result, files = blank_result(a.take())
    kept = a.keep(files)
    for partial in (
        PartialFile(a.store.folder, genesis.inputs),
        PartialFile(live.run.registry.inbox / result.job, kept[1]),
    ):
        partial.part.parent.mkdir(exist_ok=True)
        partial.part.write_bytes(b"spoilt")
    pull(a.client, submission.digest, genesis.inputs, a.store)
    a.deliver(result, kept)
    assert a.store.contains(genesis.inputs.sha256)
    assert live.run.registry.files.contains(kept[1].sha256)


@pytest.mark.parametrize("name", ["HTTPS_PROXY", "https_proxy"])
def test_the_environments_proxy_is_honoured(live, monkeypatch, name):
    credentials, relay = live.caller("a").client.credentials, live.relay()
    for variable in ("no_proxy", "NO_PROXY", "https_proxy", "HTTPS_PROXY"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv(name, relay.url.replace("//", "//nurse:secret@"))
    live.client(credentials, proxy=None).stub.Hello(wire.Empty())
    (request,) = relay.requests
    assert request.startswith(f"CONNECT 127.0.0.1:{live.port} ".encode())
    assert base64.b64encode(b"nurse:secret") in request
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    live.client(credentials, proxy=None).stub.Hello(wire.Empty())
    assert len(relay.requests) == 1


@pytest.mark.parametrize("name", ["no_proxy", "NO_PROXY", "no_grpc_proxy"])
def test_a_proxy_that_is_set_overrules_the_environment(live, monkeypatch, name):
    credentials, relay = live.caller("a").client.credentials, live.relay()
    monkeypatch.setenv(name, "127.0.0.1")
    live.client(credentials, relay.url.replace("//", "//nurse:s%40cret@")).stub.Hello(wire.Empty())
    (request,) = relay.requests
    assert base64.b64encode(b"nurse:s@cret") in request


@pytest.mark.parametrize(
    ("address", "no_proxy", "is_direct"),
    [
        ("10.1.2.3:8443", "localhost, 10.0.0.0/8", True),
        ("11.1.2.3:8443", "localhost, 10.0.0.0/8", False),
        ("[::1]:8443", "::1", True),
        ("sponge.example.org:8443", "10.0.0.0/8,.example.org", True),
    ],
)
def test_no_proxy_may_list_names_and_ranges(monkeypatch, address, no_proxy, is_direct):
    monkeypatch.setenv("https_proxy", "proxy.invalid:3128")
    monkeypatch.setenv("no_proxy", no_proxy)
    assert proxy_for(address, None) == (None if is_direct else "http://proxy.invalid:3128")


@pytest.mark.parametrize(
    ("status", "fix"), [(407, "proxy's login"), (403, "proxy allows"), (None, "proxy is running")]
)
def test_a_proxy_that_fails_is_named_without_its_password(live, status, fix):
    class Refusing(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            if status:
                self.send_error(status)

    with HTTPServer(("127.0.0.1", 0), Refusing) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        client = live.client(proxy=f"http://nurse:secret@127.0.0.1:{proxy.server_port}")
        with pytest.raises(TransportError, match=fix) as told:
            client.stub.Hello(wire.Empty())
        proxy.shutdown()
    assert "secret" not in str(told.value)


def test_through_a_proxy_the_certificate_must_name_the_coordinator_and_not_the_proxy(live):
    credentials = live.caller("a").client.credentials
    # The relay leads to the coordinator whatever is named, so this name is never looked up.
    renamed = credentials.model_copy(update={"address": f"other.invalid:{live.port}"})
    with pytest.raises(TransportError, match=r"not for the name other\.invalid"):
        live.client(renamed, live.relay().url).stub.Hello(wire.Empty())


def test_both_of_grpcs_timeouts_give_up_a_silent_link_after_40_seconds():
    options = dict(limits.SHARED_OPTIONS)
    for timeout in ("grpc.keepalive_timeout_ms", "grpc.http2.ping_timeout_ms"):
        assert options["grpc.keepalive_time_ms"] + options[timeout] == 40_000


def test_a_call_on_a_closed_connection_may_be_retried(live):
    client = live.client()
    stale = client.stub
    client.close()
    for call in (lambda: stale.Hello(wire.Empty()), lambda: next(stale.Ledger(wire.Empty()))):
        with pytest.raises(TransportError, match="closed during a call"):
            call()
    assert client.stub.Hello(wire.Empty()).software
