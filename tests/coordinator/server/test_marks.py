"""A clinic is marked if its node comes back with other notes, or runs twice."""

import json

import pytest

import sponge
from coordinator.server.marks import OTHER_NOTES, RUNS_TWICE, UNKNOWN_NOTES, CopyDetector
from protocol.jobs.seal import seal_of
from tests.support.live import do_all_jobs, do_next_job
from tests.support.pilot.caller import Caller

SAME, OTHER = "a" * 16, "b" * 16


def marks(live):
    changes = (change for status in live.operator.status() for change in status.changes)
    return [(change.clinic, change.cause) for change in changes if change.action == "mark"]


def enrol_anew(live, seal, folder, clinic="a"):
    caller = Caller(live.coordinator, clinic, live.folder / folder)
    live.stack.enter_context(caller.client)
    caller.seal = seal
    return caller


def test_a_second_enrolment_is_marked_unless_the_notes_are_the_same(live):
    # For each clinic: its seals before and after, whether it keeps its key, and its mark.
    cases = {
        "a": (SAME, SAME, False, None),
        "b": (SAME, SAME, True, None),
        "c": ("", SAME, True, None),
        "d": (SAME, OTHER, False, OTHER_NOTES),
        "e": (SAME, OTHER, True, OTHER_NOTES),
        "f": ("", SAME, False, UNKNOWN_NOTES),
        "g": (SAME, "", False, UNKNOWN_NOTES),
    }
    for clinic, (before, after, keeps_key, _) in cases.items():
        live.submit([clinic], name=clinic)
        do_next_job(enrol_anew(live, before, clinic, clinic))
        do_all_jobs(enrol_anew(live, after, clinic if keeps_key else f"new {clinic}", clinic))
    assert marks(live) == [(clinic, cause) for clinic, (*_, cause) in cases.items() if cause]
    assert {status.state for status in live.operator.status()} == {"finished"}


def test_a_mark_survives_a_restore_and_shows_everywhere(cli, live, tmp_path):
    live.submit(["a"])
    do_next_job(enrol_anew(live, SAME, "a"))
    live.coordinator.backup(tmp_path / "backup.zip")
    sponge.Coordinator.restore(tmp_path / "backup.zip", tmp_path / "restored")
    live.serve(tmp_path / "restored")
    do_all_jobs(enrol_anew(live, OTHER, "new"))
    for command in (("study", "status"), ("coordinator", "members"), ("audit", "verify")):
        answer = cli(*command, live.path)
        assert (answer.status, OTHER_NOTES in answer.out + answer.err) == (0, True), command
    assert OTHER_NOTES in sponge.report(live.path).read_text("utf-8")
    (member,) = json.loads(cli("coordinator", "members", live.path, "--json").out)
    assert member["marks"] == [f"in the study 'blank': {OTHER_NOTES}"]
    assert not any(SAME in row.record or OTHER in row.record for row in live.run.registry.rows())


def test_other_notes_before_the_first_result_or_in_another_study_are_no_mark(live):
    live.submit(["a"])
    enrol_anew(live, SAME, "a").take()
    do_all_jobs(enrol_anew(live, OTHER, "second"))
    live.submit(["a"], name="later", seed=1)
    do_all_jobs(enrol_anew(live, SAME, "third"))
    assert [status.changes for status in live.operator.status()] == [(), ()]


def test_two_running_copies_are_marked_once(live):
    live.submit(["a", "b"])
    a = live.caller("a")
    for process in "xy" * 10:
        a.beat(process=process)
    assert marks(live) == [("a", RUNS_TWICE)]


@pytest.mark.parametrize(
    ("calls", "twice"),
    [
        ("aaabbbcccddd", False),
        ("aaabababbbb", False),  # Two calls of the stopped process arrive late.
        ("babbbbb", False),
        ("aaabababa", True),
        ("abcabcabca", True),
    ],
)
def test_a_restart_with_late_calls_is_told_from_a_copy(calls, twice):
    watch = CopyDetector()
    assert any(watch.runs_twice("node", process) for process in calls) == twice


def test_a_seal_tells_notes_apart_and_links_no_two_studies():
    arguments = ["0" * 64, "authority", "study", "clinic"]
    changed = ([*arguments[:place], "x", *arguments[place + 1 :]] for place in range(4))
    assert len({seal_of(*arguments), seal_of(*arguments), *(seal_of(*c) for c in changed)}) == 5
