"""A node names its own failure by a fixed cause, and goes on by itself after a repair."""

import errno
import shutil

import pytest

import sponge
from clinic_node.pilot import stuck_jobs
from clinic_node.pilot.stuck_jobs import cause_of
from clinic_node.privacy.approval import EgressLog, Outbox
from coordinator.server.marks import OTHER_NOTES, RUNS_TWICE
from protocol.errors import NotesChangedError
from sponge_core.backbone.hub import find_backbone
from sponge_core.errors import InputError, TrainingError
from tests.support.processes import wait_until
from tests.support.studies import write_study


@pytest.fixture
def solo(tmp_path, backbone):
    """A study of the one clinic `south`, with as little training as will do."""
    keys = {"clinics": {"south": {}}, "compare": []}
    return write_study(tmp_path / "study", backbone, {"epochs": 1}, **keys)


def no_space(*_, **__):
    raise OSError(errno.ENOSPC, "No space left on device", "/ward 7/file")


def awaited(live, words):
    def is_said():
        return any(words in job.waiting_for for job in live.operator.status()[0].jobs)

    return wait_until(is_said, f"the status to say '{words}'")


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (OSError(errno.EDQUOT, "quota"), "disk full"),
        (OSError(errno.EROFS, "read-only"), "permissions"),
        (OSError(errno.EIO, "input/output"), "disk"),
        (MemoryError(), "memory"),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory"), "memory"),
        (NotesChangedError(), "notes changed"),
        (TrainingError(), "diverged"),
        (KeyError("the text of a note"), "unknown"),
    ],
)
def test_each_error_has_a_fixed_cause(error, cause):
    assert cause_of(error) == cause


def test_a_folder_that_is_no_backbone_has_that_cause(tmp_path):
    with pytest.raises(InputError) as raised:
        find_backbone(str(tmp_path))
    assert cause_of(raised.value) == "backbone"


def test_a_full_disk_or_damaged_key_is_named_even_unlogged(live, solo, backbone, monkeypatch):
    monkeypatch.setattr(stuck_jobs, "SHORTEST_WAIT", 0.3)
    node = live.node("south", solo, backbone, release="automatic")
    live.operator.submit(solo, threads=1)
    with monkeypatch.context() as log_is_full:
        log_is_full.setattr(EgressLog, "add", no_space)
        with monkeypatch.context() as outbox_is_full:
            outbox_is_full.setattr(Outbox, "put", no_space)
            live.running(node)
            assert live.job_in("stuck").waiting_for.endswith("the node's disk is full")
        # A result is now kept, but may not leave before the log has it.
        live.job_in("pushing")
        awaited(live, "or a skip: the node's disk is full")
        assert not live.run.history().jobs
        key = (key_file := live.folder / "south/signing.pem").read_bytes()
        key_file.write_bytes(key[:20])
        awaited(live, "a file in the node's folder is damaged")
        key_file.write_bytes(key)
    wait_until(lambda: live.run.history().complete, "the end")
    causes = {entry["cause"] for entry in node.log() if entry["event"] == "obstacle"}
    assert causes == {"disk full", "damaged file"}
    assert not any(b"ward 7" in message for _, message in live.messages)


def test_only_other_notes_and_a_running_copy_are_marked(live, solo, backbone, tmp_path):
    def deliver_one_result(node):
        done, (_, stop) = len(live.run.history().jobs), live.running(node)
        node.release(wait_until(node.review, "a result")[0].job)
        wait_until(lambda: len(live.run.history().jobs) > done, "the push")
        stop()
        return [change.cause for change in live.run.history().changes]

    def set_up_anew(name, lines, study="*"):
        (data := tmp_path / f"{name}.jsonl").write_text("".join(lines), "utf-8")
        settings = {"studies": [study], "backbone": backbone, "proxy": "none"}
        node = sponge.ClinicNode.init(tmp_path / name, data=data, **settings)
        node.enroll(live.coordinator.invite("south"))
        return node

    lines = solo.with_name("south.jsonl").read_text("utf-8").splitlines(keepends=True)
    live.operator.submit(solo, threads=1)
    assert deliver_one_result(set_up_anew("first", lines)) == []
    assert deliver_one_result(set_up_anew("reordered", lines[::-1])) == []
    node = set_up_anew("idle", lines, study="another")  # Heartbeats alone give a copy away.
    copied = shutil.copytree(tmp_path / "idle", tmp_path / "copy")
    _, stop = live.running(node)
    _, stop_copy = live.running(sponge.ClinicNode(copied))
    wait_until(lambda: live.run.history().changes, "a mark")
    stop()
    stop_copy()
    assert deliver_one_result(set_up_anew("fewer", lines[1:])) == [RUNS_TWICE, OTHER_NOTES]
