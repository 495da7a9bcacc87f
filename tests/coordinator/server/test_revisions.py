"""A caller of release ba9e523 is served all that it can read, and else told to upgrade."""

import pytest

from coordinator.server.marks import RUNS_TWICE, mark_clinic
from protocol.errors import AccessError, RefusedError
from protocol.rpc import limits
from protocol.rpc import sponge_v1_pb2 as wire
from tests.support.live import do_next_job
from tests.support.pilot.blanks import blank_study


@pytest.fixture
def first_release(monkeypatch):
    """Makes every client call as release ba9e523 does, with no revision."""
    monkeypatch.setattr("protocol.rpc.client._METADATA", [(limits.VERSION_KEY, limits.VERSION)])


def test_an_old_node_does_older_studies_and_is_told_of_a_newer_one(live, first_release):
    submission, genesis, files = blank_study(["a"], name="new", seed=1)
    live.send(submission, genesis.model_copy(update={"format_version": 2}), files)
    old, a = live.submit(["a"])[0], live.caller("a")
    assert {do_next_job(a).job.study for _ in range(3)} == {old.digest}
    for call in (a.take, lambda: a.client.stub.Hello(wire.Empty())):
        with pytest.raises(RefusedError, match="'new' needs a newer version of Sponge") as told:
            call()
        assert not isinstance(told.value, AccessError)
    assert "to upgrade Sponge" in live.operator.status("new")[0].jobs[0].waiting_for
    a.beat(studies=["blank"])
    assert not a.client.stub.Hello(wire.Empty()).studies


def test_an_old_operator_gets_no_mark_and_no_list_of_faults(live, first_release):
    _, genesis, _ = live.submit(["a"])
    assert live.operator.ledger()
    mark_clinic(live.run.registry, live.run.histories(), "a", RUNS_TWICE)
    live.run.registry.files.path(genesis.inputs.sha256).unlink()
    (status,) = live.operator.status()
    assert (status.changes, b"faults" in status.canonical()) == ((), False)
    assert "repair the coordinator" in status.jobs[0].waiting_for
    with pytest.raises(AccessError, match="Upgrade Sponge"):
        live.operator.ledger()
