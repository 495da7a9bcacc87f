import base64
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

from coordinator.server import auth as guard
from coordinator.server import server
from protocol.checkpoints.manifest import FileRef
from protocol.checkpoints.store import PartialFile
from protocol.errors import AccessError, RefusedError, TransportError
from protocol.rpc import limits
from protocol.rpc import sponge_v1_pb2 as wire
from protocol.rpc.transfer import pull, push
from tests.support.live import do_one
from tests.support.pilot.blanks import blank_result, blank_study
from tests.support.pilot.rig import free_port
from tests.support.pushes import bad_pushes

BIG = 6_000_000


def test_the_generated_code_is_that_of_the_definition(tmp_path):
    root, out = Path(wire.__file__).parents[2], [f"--{k}_out={tmp_path}" for k in ("python", "pyi")]
    command = [
        sys.executable,
        "-m",
        "grpc_tools.protoc",
        "-I.",
        *out,
        "protocol/rpc/sponge_v1.proto",
    ]
    subprocess.run(command, cwd=root, check=True)
    for name in ("protocol/rpc/sponge_v1_pb2.py", "protocol/rpc/sponge_v1_pb2.pyi"):
        assert (tmp_path / name).read_text() == (root / name).read_text()


def test_health(cli, live):
    assert cli("coordinator", "health", live.path).out == "serving\n"
    cli("coordinator", "serve", live.path).refused("port is taken")
    live.server.close()
    cli("coordinator", "health", live.path).refused("No connection", "serving", status=1)


def test_a_node_has_only_its_own_jobs_and_studies(live):
    live.submit(["a", "b"])
    other, genesis, _ = live.submit(["c"], name="other", seed=1)
    a, b = live.caller("a"), live.caller("b")
    offer = a.take()
    assert (offer.job.clinic, offer.job.kind, b.take().job.clinic) == ("a", "train", "b")
    result, files = blank_result(offer)
    for attempt in (lambda: b.upload(result, b.keep(files)), lambda: b.finish(result)):
        with pytest.raises(RefusedError, match="no such open job"):
            attempt()
    for study in (other.digest, offer.job.study):
        with pytest.raises(RefusedError, match="No study of 'a' has that file"):
            pull(a.link, study, genesis.inputs, a.store)
    with pytest.raises(RefusedError, match="no study 'other'"):
        a.link.call("Describe", wire.CheckpointQuery(study="other", ref="latest"))


def test_each_bad_push_is_refused_with_its_cause_and_changes_nothing(live):
    live.submit(["a"])
    a, before = live.caller("a"), live.state()
    result, files = blank_result(a.take())
    for cause, (bad, its_files) in bad_pushes(result, files):
        for tray in live.run.registry.inbox.glob("*/*"):
            tray.unlink()
        with pytest.raises(
            RefusedError, match=f"{cause}|oversized" if cause == "shapes" else cause
        ):
            a.deliver(bad, a.keep(its_files))
    with pytest.raises(RefusedError, match=r"losses.*finite"):
        a.link.call("Finish", wire.JobResult(result=result.canonical().replace(b"[1.0]", b"[NaN]")))
    assert live.state() == before
    a.deliver(result, a.keep(files))
    assert len(live.run.history().jobs) == 1


def test_bad_uploads(live):
    live.submit(["a"])
    a, before = live.caller("a"), live.state()
    result, (_, head) = blank_result(a.take())

    def upload(content, offset=0, **claims):
        described = wire.Upload(job=result.job, **FileRef.of(head).model_dump() | claims)
        pieces = [wire.Piece(upload=described, offset=offset), wire.Piece(content=content)]
        a.link.call("Push", iter(pieces))

    for content, claims, error, cause in [
        (head[::-1], {}, RefusedError, "another digest"),
        (head + b"more", {}, RefusedError, "oversized"),
        (head, {"size": 10**12}, RefusedError, "oversized"),
        (head, {"sha256": "../../keys/authority.pem"}, RefusedError, "SHA-256"),
        (bytes(limits.LARGEST_MESSAGE + 1), {}, RefusedError, "larger than max"),
        (head[9:], {"offset": 9}, TransportError, "past what has arrived"),
        (head[:100], {}, TransportError, "cut off after 100"),
    ]:
        with pytest.raises(error, match=cause):
            upload(content, **claims)
    with pytest.raises(RefusedError, match="digests"):
        a.finish(result)
    assert live.state() == before


def test_a_bad_genesis_or_a_taken_name_is_refused(live):
    submission, genesis, files = live.submit(["a"])
    live.send(submission, genesis, files)
    before = live.state()
    with pytest.raises(RefusedError, match="different study called 'blank'"):
        live.submit(["a"], seed=1)
    submission, genesis, files = blank_study(["a"], name="second")
    broken = files[-1][:-4] + b"\x00\x00\xc0\x7f"
    with pytest.raises(RefusedError, match="not finite"):
        live.send(
            submission,
            genesis.model_copy(update={"inputs": FileRef.of(broken)}),
            [*files, broken],
        )
    assert (len(before[0]), live.state()) == (1, before)


def test_incompatible_versions(live):
    live.submit(["a"])
    a = live.caller("a")
    result, _ = blank_result(a.take())
    newer = result.canonical().replace(b'"format_version":1', b'"format_version":2')
    with pytest.raises(AccessError, match="Incompatible version"):
        a.link.call("Finish", wire.JobResult(result=newer))
    hello = a.link._open().unary_unary(f"/{limits.SERVICE}/Hello")
    with pytest.raises(Exception, match="speaks protocol 2, and the coordinator 1"):
        hello(b"", metadata=[(limits.VERSION_KEY, "2")])


def test_a_push_is_idempotent_and_the_first_result_stands(live):
    live.submit(["a"])
    a = live.caller("a")
    offer = do_one(a)
    before = live.state()
    a.finish(blank_result(offer)[0])
    with pytest.raises(RefusedError, match="another result already"):
        a.finish(blank_result(offer, head_bytes=8)[0])
    assert live.state() == before


def test_transfers_go_on_where_they_broke_off(live):
    submission, genesis, _ = live.submit(["a"], BIG)
    a, relay = live.caller("a"), live.relay()
    result, files = blank_result(a.take(), BIG)
    link, head = live.link(a.link.credentials, relay.url), a.keep(files)[1]
    relay.bytes_a_second, first = 10e6, genesis.heads[0].file
    transfers = {
        PartialFile(a.store.folder, first): lambda: pull(link, submission.digest, first, a.store),
        PartialFile(live.run.registry.inbox / result.job, head): lambda: push(
            link, result.job, head, a.store.path(head.sha256)
        ),
    }
    for arrival, transfer in transfers.items():
        relay.carried, relay.cut_at = 0, 0.8 * BIG
        with pytest.raises(TransportError):
            transfer()
        live.serve(live.path)
        relay.carried, kept = 0, arrival.offset
        transfer()
        assert kept > 0
        assert relay.carried == pytest.approx(BIG - kept, abs=50_000)
    assert a.store.holds(genesis.heads[0].file.sha256)
    a.deliver(result, a.keep(files))
    assert live.run.registry.files.holds(head.sha256)


def test_a_spoilt_part_is_thrown_away_and_the_file_moved_afresh(live):
    submission, genesis, _ = live.submit(["a"])
    a = live.caller("a")
    result, files = blank_result(a.take())
    kept = a.keep(files)
    for arrival in (
        PartialFile(a.store.folder, genesis.inputs),
        PartialFile(live.run.registry.inbox / result.job, kept[1]),
    ):
        arrival.part.parent.mkdir(exist_ok=True)
        arrival.part.write_bytes(b"spoilt")
    pull(a.link, submission.digest, genesis.inputs, a.store)
    a.deliver(result, kept)
    assert a.store.holds(genesis.inputs.sha256)
    assert live.run.registry.files.holds(kept[1].sha256)


@pytest.mark.parametrize("name", ["HTTPS_PROXY", "https_proxy"])
def test_the_environments_proxy_is_honoured(live, monkeypatch, name):
    own, relay = live.caller("a").link.credentials, live.relay()
    for variable in ("no_proxy", "NO_PROXY", "https_proxy", "HTTPS_PROXY"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv(name, relay.url.replace("//", "//nurse:secret@"))
    live.link(own, proxy=None).call("Hello", wire.Empty())
    (request,) = relay.requests
    assert request.startswith(f"CONNECT 127.0.0.1:{live.port} ".encode())
    assert base64.b64encode(b"nurse:secret") in request
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    live.link(own, proxy=None).call("Hello", wire.Empty())
    assert len(relay.requests) == 1


def test_one_member_cannot_crowd_out_the_others(live, monkeypatch):
    submission, genesis, _ = live.submit(["a", "b"], 10 * BIG)
    a, b = live.caller("a"), live.caller("b")
    request = wire.PullRequest(study=submission.digest, sha256=genesis.heads[0].file.sha256)
    streams = [a.link.stream("Pull", request) for _ in range(guard.TRANSFERS_OF_ONE_MEMBER + 1)]
    assert all(next(stream).content for stream in streams[:-1])
    with pytest.raises(TransportError, match="limit of transfers"):
        next(streams[-1])
    monkeypatch.setattr(guard, "CALLS_A_SECOND", 0)
    with pytest.raises(TransportError, match="Slow down"):
        [a.beat() for _ in range(guard.BURST)]
    assert next(b.link.stream("Pull", request)).content


def test_metrics(start):
    port = free_port()
    live = start(metrics_port=port)
    live.submit(["a"])
    do_one(live.caller("a"))
    page = build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics").read().decode()
    assert "sponge_nodes_connected 1.0" in page
    assert 'sponge_jobs{state="done",study="blank"} 1.0' in page
    assert 'sponge_calls_total{call="Finish",status="OK"} 1.0' in page


def test_connections_past_the_limit_are_turned_away(start, monkeypatch):
    limit = {"grpc.max_allowed_incoming_connections": 3}
    monkeypatch.setattr(server, "_OPTIONS", list((dict(server._OPTIONS) | limit).items()))
    live = start()
    links = [live.client() for _ in range(4)]
    assert all(link.call("Hello", wire.Empty()).software for link in links[:3])
    with pytest.raises(TransportError, match="TLS handshake"):
        links[3].call("Hello", wire.Empty())
