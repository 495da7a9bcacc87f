"""An operator reads a study's status, pauses and resumes it, and skips clinics and jobs."""

import json

import pytest

import sponge
from protocol.errors import RefusedError
from protocol.jobs.offer import JobProgress
from tests.support.live import do_all_jobs, do_next_job
from tests.support.pilot.blanks import blank_result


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
    do_all_jobs(a)
    assert [(s.state, s.jobs_done) for s in live.operator.status()] == [
        ("paused", 1),
        ("finished", 3),
    ]
    cli("study", "resume", live.path, "x")
    do_all_jobs(a)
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
    do_next_job(a)
    late, files = blank_result(b.take())
    b.upload(late, b.keep(files))
    cli("study", "skip", live.path, "blank", "bb").refused("no clinic 'bb'")
    assert cli("study", "skip", live.path, "blank", "b").status == 0
    do_all_jobs(a, c)
    before = live.state()
    with pytest.raises(RefusedError, match="skipped"):
        b.finish(late)
    assert live.state() == before
    assert list(b.beat(JobProgress(job=late.job, phase="pushing")).withdrawn) == [late.job]
    assert [checkpoint.sequence for checkpoint in sponge.lineage(live.path)] == ["", "a", "a/c"]
    (status,) = json.loads(cli("study", "status", live.path, "--json").out)
    assert (status["state"], status["changes"][0]["clinic"]) == ("finished with skips", "b")
    assert ("skip", "b") in [(e.event, e.clinic) for e in live.operator.ledger()]
    assert "was skipped for the rest of the study" in sponge.report(live.path).read_text("utf-8")


def test_one_job_can_be_skipped_alone(live):
    live.submit(["a", "b"])
    a, b = map(live.caller, "ab")
    live.operator.skip("blank", "a", job=a.take().job.id[:8])
    live.operator.skip("blank", "a", job=a.take().job.id[:8])
    do_all_jobs(a, b)
    history = live.run.history()
    assert list(history.checkpoints) == [(), ("b",)]
    assert [job.job.parent for job in history.jobs if job.job.clinic == "a"] == [history.latest.id]
