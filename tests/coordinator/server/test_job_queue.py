"""The job queue's order of jobs, its leases, and results that come twice or late."""

import pytest

from coordinator.server.leases import Leases
from protocol.errors import RefusedError
from tests.support.live import do_next_job
from tests.support.pilot.blanks import blank_result
from tests.support.processes import wait_until


def test_a_push_is_idempotent_and_the_first_result_stands(live):
    live.submit(["a"])
    a = live.caller("a")
    offer = do_next_job(a)
    before = live.state()
    a.finish(blank_result(offer)[0])
    with pytest.raises(RefusedError, match="another result already"):
        a.finish(blank_result(offer, head_bytes=8)[0])
    assert live.state() == before


def test_work_on_a_lost_lease_is_still_taken_if_the_plan_wants_it(start):
    live = start(lease="0.2s")
    live.submit(["a"])
    a = live.caller("a")
    result, files = blank_result(a.take())
    wait_until(lambda: "silent since" in live.operator.status()[0].jobs[0].waiting_for, "the loss")
    a.deliver(result, a.keep(files))
    assert live.run.history().latest.name == "a"


def test_training_comes_first_and_then_the_oldest_study(live):
    first, second = (live.submit(["a"], name=name, seed=n)[0] for n, name in enumerate("xy"))
    a = live.caller("a")
    jobs = [do_next_job(a).job for _ in range(3)]
    assert [(job.kind, job.study) for job in jobs] == [
        ("train", first.digest),
        ("train", second.digest),
        ("evaluate", first.digest),
    ]


def test_a_lease_is_refused_while_too_many_other_nodes_work():
    now = 0
    leases = Leases(60, lambda: now)
    for clinic in "ab":
        leases.renew(clinic, ["*"], [])
    assert leases.grant("a", "0" * 64, most_at_work=1)
    assert not leases.grant("b", "1" * 64, most_at_work=1)
    now = 61
    assert leases.grant("b", "1" * 64, most_at_work=1)
