"""Only what was shown is released, and a result whose notes have changed never leaves unsaid."""

import json
import shutil

import pytest

import sponge
from clinic_node.pilot.release_gate import ReleaseGate
from sponge_core.data.splits import split_of
from tests.support.processes import wait_until
from tests.support.studies import id_in, markers_in, write_notes


def first_in(split, change):
    """Return an edit that changes the first record of `split`, or with None removes it."""

    def edit(records):
        chosen = next(record for record in records if split_of(record["patient_id"]) == split)
        others = [record for record in records if record is not chosen]
        return [*others, chosen | change] if change else others

    return edit


def test_all_releases_only_what_the_review_printed(cli, south):
    south.finish("train", "genesis")
    assert "south trains on genesis" in cli("node", "review", south.path).out
    south.finish("evaluate", "genesis")
    south.finish("evaluate", "south")
    assert len(south.node.review()) == 3  # A program that watches the node shows nobody anything.
    answer = cli("node", "release", south.path, "--all")
    assert (answer.status, answer.out) == (0, "Released: south trains on genesis\n")
    assert "(south evaluates south) was not released" in answer.err
    assert south.verdicts() == ["released", None, None]


def test_a_colleagues_review_releases_nothing(cli, south, monkeypatch):
    south.finish("train", "genesis")
    monkeypatch.setenv("SUDO_USER", "colleague")
    cli("node", "review", south.path, "--json")
    monkeypatch.setenv("SUDO_USER", "approver")
    assert "not been shown to you" in cli("node", "release", south.path, "--all").err
    assert south.verdicts() == [None]


def test_all_without_a_review_shows_first_so_that_a_repeated_command_still_works(cli, south):
    pending = south.finish("train", "genesis")
    assert pending.result.digest in cli("node", "release", south.path, "--all").out
    assert south.verdicts() == [None]
    assert "Released" in cli("node", "release", south.path, "--all").out


def test_a_named_result_must_be_as_it_was_shown(cli, south):
    pending = south.finish("evaluate", "south")
    cli("node", "release", south.path, pending.job).refused("not been shown", "node review")
    south.node.reject(pending.job)
    with pytest.raises(sponge.BAD_INPUT, match="not been shown"):
        south.node.release(pending.job)
    cli("node", "review", south.path)
    again = pending.result.model_copy(update={"seconds": 99})
    south.folder.outbox.put(pending.model_copy(update={"result": again}))
    with pytest.raises(sponge.BAD_INPUT, match="computed again"):
        south.node.release(pending.job)
    assert south.node.release(south.node.review()[0].job).verdict == "released"


@pytest.mark.parametrize(
    ("edit", "changed"),
    [
        (first_in("train", None), [True, False]),
        (first_in("dev", None), [True, True]),
        (first_in("test", None), [False, True]),
        (first_in("train", {"text": "Redacted."}), [True, False]),
        (first_in("test", {"codes": ["H90.3"]}), [False, True]),
        (first_in("train", {"codes": []}), [True, False]),
        (first_in("train", {"patient_id": id_in("train", "other")}), [True, False]),
        (lambda records: records[::-1], [False, False]),
        (lambda records: [*records, records[0] | {"id": "new", "text": "New."}], [False, False]),
        (lambda records: [], [True, True]),
    ],
)
def test_review_says_which_results_lost_a_note(south, edit, changed):
    south.finish("train", "genesis")
    south.finish("evaluate", "south")
    assert not any(review.warnings for review in south.node.review())
    south.edit_notes(edit)
    assert [review.notes_changed for review in south.node.review()] == changed


def test_a_result_that_lost_a_note_is_released_only_by_name_after_the_warning(cli, south):
    job = south.finish("train", "genesis").job
    cli("node", "review", south.path)
    south.edit_notes(first_in("train", None))
    cli("node", "release", south.path, job).refused("removed from", "1 of ")
    page = cli("node", "review", south.path).out
    assert "Warning: Notes that it was made with have since been removed" in page
    assert not markers_in(page.encode())
    assert "release it by its id" in cli("node", "release", south.path, "--all").err
    assert south.verdicts() == [None]
    assert "removed from" in cli("node", "release", south.path, job).err
    assert south.verdicts() == ["released"]


@pytest.mark.parametrize("release", ["manual", "automatic"])
def test_a_release_lapses_with_each_further_change(south, release, caplog):
    south.configure(release=release)
    pending, gate = south.finish("train", "genesis"), ReleaseGate(south.folder)

    def verdict():
        verdict = gate.check(pending, south.folder.outbox.decision(pending))
        assert verdict == gate.last_verdict(pending) == south.node.review()[0].verdict
        return verdict

    original = south.data.read_bytes()
    for _ in range(2):
        if verdict() is None:
            south.node.release(pending.job)
        assert verdict() == "released"
        south.edit_notes(first_in("train", None))
        assert verdict() is None
    assert "held" in caplog.text
    south.data.write_bytes(original)
    assert verdict() == "released"


def test_results_of_an_earlier_release_are_compared_too(south):
    south.finish("train", "genesis")
    shutil.rmtree(south.path / "jobs")
    south.edit_notes(first_in("train", None))
    assert "1 of " in south.node.review()[0].warnings[0]


def test_a_running_node_holds_an_approved_result_whose_note_was_removed(live, solo, backbone):
    node, data = live.node("south", solo, backbone), solo.with_name("south.jsonl")
    live.operator.submit(solo, threads=1)
    _, stop = live.running(node)
    wait_until(lambda: len(node.review()) == 2, "two results")
    stop()
    training, evaluation = (node.release(review.job) for review in node.review())
    records = list(map(json.loads, data.read_text().splitlines()))
    write_notes(data, first_in("train", None)(records))
    live.running(node)
    (done,) = wait_until(lambda: live.run.history().jobs, "the evaluation")
    assert done.job.id == evaluation.job
    wait_until(lambda: live.job_in("awaiting approval").job == training.job, "the heartbeat")
    assert [entry["job"] for entry in node.log() if entry["event"] == "sending"] == [evaluation.job]
