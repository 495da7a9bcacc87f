"""A node learns which checkpoints it trained, and which of its studies' were withdrawn."""

from grpc import StatusCode

from coordinator.server import interceptor
from coordinator.server.service import Service
from protocol.errors import UnknownCallError
from protocol.rpc.listing import list_checkpoints
from tests.support.live import do_all_jobs


def test_a_node_is_told_of_its_own_and_of_withdrawn_checkpoints_only(live):
    study = live.submit(["a", "b"])[0]
    live.submit(["c"], name="other", seed=1)
    a, b, c = map(live.caller, "abc")
    do_all_jobs(a, b, c)

    def listed(caller):
        return [(entry.name, entry.status, entry.own) for entry in list_checkpoints(caller.client)]

    (own,) = list_checkpoints(b.client)
    history = live.run.history("blank")
    assert (own.id, own.study, own.study_name) == (history.latest.id, study.digest, "blank")
    assert (own.time, b.beat().withdrawn_checkpoints) == (history.times[own.id], 0)
    live.operator.withdraw("blank", "a")
    assert listed(a) == [("a", "withdrawn", True), ("a/b", "withdrawn", False)]
    assert listed(b) == [("a", "withdrawn", False), ("a/b", "withdrawn", True)]
    assert listed(c) == [("c", "accepted", True)]
    assert [caller.beat().withdrawn_checkpoints for caller in (a, b, c)] == [2, 2, 0]


def test_a_coordinator_without_the_call_gives_no_list(start, monkeypatch):
    def unknown(*_):
        raise UnknownCallError

    monkeypatch.setattr(Service, "Checkpoints", unknown)
    statuses = [(UnknownCallError, StatusCode.UNIMPLEMENTED)]
    monkeypatch.setattr(interceptor, "_STATUS_OF_ERROR", statuses)
    assert list_checkpoints(start().caller("a").client) is None
