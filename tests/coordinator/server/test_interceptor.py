"""The interceptor checks versions, limits each member, and hides unexpected errors."""

import pytest

from coordinator.server import interceptor
from protocol.errors import AccessError, TransportError
from protocol.rpc import limits
from protocol.rpc import sponge_v1_pb2 as wire
from protocol.rpc.client import pull
from tests.support.pilot.blanks import blank_result


def test_a_caller_of_another_version_is_told_to_upgrade(live, monkeypatch):
    live.submit(["a"])
    a = live.caller("a")
    result, _ = blank_result(a.take())
    newer = result.canonical().replace(b'"format_version":1', b'"format_version":2')
    with pytest.raises(AccessError, match="Incompatible version"):
        a.client.stub.Finish(wire.JobResult(result=newer))
    monkeypatch.setattr("protocol.rpc.client._METADATA", [(limits.VERSION_KEY, "2")])
    with pytest.raises(AccessError, match="speaks protocol 2, and the coordinator 1"):
        a.client.stub.Hello(wire.Empty())


def test_one_member_cannot_crowd_out_the_others(live, monkeypatch):
    submission, genesis, _ = live.submit(["a", "b"], 60_000_000)
    a, b = live.caller("a"), live.caller("b")
    request = wire.PullRequest(study=submission.digest, sha256=genesis.heads[0].file.sha256)
    streams = [a.client.stub.Pull(request) for _ in range(interceptor.TRANSFERS_OF_ONE_MEMBER + 1)]
    assert all(next(stream).content for stream in streams[:-1])
    with pytest.raises(TransportError, match="limit of transfers"):
        next(streams[-1])
    monkeypatch.setattr(interceptor, "CALLS_A_SECOND", 0)
    monkeypatch.setattr(interceptor, "BURST", 1)
    a.beat()
    with pytest.raises(TransportError, match="Slow down"):
        a.beat()
    assert next(b.client.stub.Pull(request)).content


def test_a_fault_is_logged_but_not_sent_and_may_be_retried(live, caplog):
    submission, genesis, _ = live.submit(["a"])
    a = live.caller("a")
    live.run.registry.files.path(genesis.inputs.sha256).unlink()
    with pytest.raises(TransportError, match="Its log has the cause"):
        pull(a.client, submission.digest, genesis.inputs, a.store)
    (fault,) = [record.fields for record in caplog.records if record.message.startswith("fault")]
    assert (fault["call"], fault["member"]) == ("Pull", "a")
    assert genesis.inputs.sha256 in fault["cause"]
