import json
import socket

import pytest

import sponge
from coordinator.server.absence import AbsenceWatch
from coordinator.server.leases import Leases
from coordinator.server.status import status_of
from protocol.errors import RefusedError
from protocol.jobs.assignments import JobProgress
from tests.support.live import do_all, do_one
from tests.support.pilot.blanks import blank_result
from tests.support.processes import wait_until

HOUR = 3600


def test_status_says_who_holds_what_and_what_is_awaited(cli, live):
    live.submit(["a", "b"])
    a = live.caller("a")
    job = a.take().job.id
    a.beat(JobProgress(job=job, phase="working", step="training", percent=40))
    page = cli("study", "status", live.path).out
    assert "blank: running, 0 of 8 jobs done, latest checkpoint genesis" in page
    lines = [" ".join(line.split()) for line in page.splitlines()]
    assert lines[2].startswith(f"{job[:12]} a train genesis working 40% 20")
    assert lines[2].endswith("the node to finish training")
    assert lines[4].endswith("the node, which has been silent so far")


def test_pause_and_resume_one_of_several_studies(cli, live):
    first, second = (live.submit(["a"], name=name, seed=n)[0] for n, name in enumerate("xy"))
    a = live.caller("a")
    result, files = blank_result(a.take())
    for _ in range(2):
        assert "x: paused" in cli("study", "pause", live.path, "x").out
    a.deliver(result, a.keep(files))
    do_all(a)
    assert [(s.state, s.jobs_done) for s in live.operator.status()] == [
        ("paused", 1),
        ("finished", 3),
    ]
    cli("study", "resume", live.path, "x")
    do_all(a)
    events = [entry.event for entry in live.operator.ledger() if entry.study == first.digest]
    assert events.count("release") == 4
    assert [event for event in events if event != "release"] == [
        "study",
        "pause",
        "train",
        "resume",
        "evaluate",
        "evaluate",
    ]
    cli("lineage", live.path).refused("several studies", "--study")
    assert (
        sponge.lineage(live.path, study="y")[-1].id
        == live.run.registry.histories()[second.digest].latest.id
    )
    sponge.report(live.path)
    assert {path.parent.name for path in live.path.rglob("report.html")} == {"run", "x", "y"}


def test_a_skip_shows_everywhere_and_a_late_push_cannot_fork_the_chain(cli, live):
    live.submit(["a", "b", "c"])
    a, b, c = map(live.caller, "abc")
    do_one(a)
    late, files = blank_result(b.take())
    b.upload(late, b.keep(files))
    cli("study", "skip", live.path, "blank", "bb").refused("no clinic 'bb'")
    assert cli("study", "skip", live.path, "blank", "b").status == 0
    do_all(a, c)
    before = live.state()
    with pytest.raises(RefusedError, match="skipped"):
        b.finish(late)
    assert live.state() == before
    assert list(b.beat(JobProgress(job=late.job, phase="pushing")).withdrawn) == [late.job]
    assert [one.sequence for one in sponge.lineage(live.path)] == ["", "a", "a/c"]
    (status,) = json.loads(cli("study", "status", live.path, "--json").out)
    assert (status["state"], status["changes"][0]["clinic"]) == ("finished with skips", "b")
    assert ("skip", "b") in [(e.event, e.clinic) for e in live.operator.ledger()]
    assert "was skipped for the rest of the study" in sponge.report(live.path).read_text("utf-8")


def test_one_job_can_be_skipped_alone(live):
    live.submit(["a", "b"])
    a, b = map(live.caller, "ab")
    live.operator.skip("blank", "a", job=a.take().job.id[:8])
    live.operator.skip("blank", "a", job=a.take().job.id[:8])
    do_all(a, b)
    history = live.run.history()
    assert list(history.checkpoints) == [(), ("b",)]
    assert [job.job.parent for job in history.jobs if job.job.clinic == "a"] == [history.latest.id]


def test_work_on_a_lost_lease_is_still_taken_if_the_plan_wants_it(start):
    live = start(lease="0.2s")
    live.submit(["a"])
    a = live.caller("a")
    result, files = blank_result(a.take())
    wait_until(lambda: "silent since" in live.operator.status()[0].jobs[0].waiting_for, "the loss")
    a.deliver(result, a.keep(files))
    assert live.run.history().latest.name == "a"


class Weeks:
    """The rule on absence, under a clock that the test turns."""

    def __init__(self, live, action):
        live.submit(["a", "b", "c"], absent={"action": action, "after": "2h"})
        self.run, self.now = live.run, 1e9
        self.leases = Leases(120, lambda: self.now)
        self.watch = AbsenceWatch(self.leases)

    def pass_hours(self, hours, present, **holding):
        for _ in range(hours * 60):
            self.now += 60
            for clinic in present:
                jobs = list(self.run.history().ready_by_id(clinic))[:1]
                self.leases.hear(
                    clinic, ["*"], [JobProgress(job=job, **holding) for job in jobs if holding]
                )
            if self.watch.due(self.run.history()):
                self.run.registry.amend(self.run.history().id, self.watch.due)
        return "".join(self.run.history().plan.routes[0][0])


@pytest.mark.parametrize(
    ("action", "present", "order"),
    [
        ("wait", "", "abc"),
        ("skip", "bc", "bc"),
        ("later", "bc", "bca"),
        ("later", "c", "cab"),
        ("later", "", "abc"),
    ],
)
def test_an_absent_clinic_is_dealt_with_as_the_study_says(live, action, present, order):
    weeks = Weeks(live, action)
    assert weeks.pass_hours(1, present) == "abc"
    assert weeks.pass_hours(2, present) == order
    assert weeks.pass_hours(3, present) == order


@pytest.mark.parametrize("phase", ["working", "awaiting approval"])
def test_a_slow_clinic_keeps_its_lease(live, phase):
    weeks = Weeks(live, "skip")
    assert weeks.pass_hours(5, "abc", phase=phase) == "abc"
    job = status_of(live.run.history(), weeks.leases).jobs[0]
    assert (job.clinic, job.phase) == ("a", phase)
    assert weeks.now - job.since.timestamp() == 5 * HOUR - 60


def test_a_pause_stops_the_clock_and_a_stuck_job_is_skipped_alone(live):
    weeks = Weeks(live, "skip")
    live.operator.pause("blank")
    assert weeks.pass_hours(3, "") == "abc"
    live.operator.resume("blank")
    assert weeks.pass_hours(3, "abc", phase="stuck", obstacle="rejected") == "bc"
    assert live.run.history().plan.clinics == ("a", "b", "c")
    assert "the hospital rejected" in str(live.run.history().changes[0])


def test_the_server_applies_the_rule_and_publishes_even_with_mlflow_down(start, request):
    request.addfinalizer((deaf := socket.socket()).close)
    deaf.bind(("127.0.0.1", 0))
    live = start(upkeep=True, lease="600s", mlflow=f"http://127.0.0.1:{deaf.getsockname()[1]}")
    live.submit(["a", "b"])
    b = live.caller("b")
    b.beat()
    live.submit(["a", "b"], name="impatient", absent={"action": "skip", "after": "0.5s"})
    wait_until(
        lambda: do_all(b) or live.operator.status()[1].state == "finished with skips", "a skip"
    )
    report = live.path / "studies/impatient/report.html"
    wait_until(
        lambda: report.exists() and "its node was silent" in report.read_text("utf-8"), "the report"
    )
    assert live.operator.status()[0].state == "running"
