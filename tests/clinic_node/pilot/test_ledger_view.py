"""The node's record beside the ledger: what is unknown, and what has been withdrawn."""

import json
import logging
import shutil
from functools import partial

import pytest

import sponge
from sponge_core.data.splits import split_of
from tests.support.processes import wait_until
from tests.support.studies import write_notes


def first_of(study, split):
    records = map(json.loads, study.with_name("south.jsonl").read_text().splitlines())
    return next(record for record in records if split_of(record["patient_id"]) == split)


def test_a_restored_or_new_folder_says_what_is_unknown_and_hears_of_a_withdrawal(
    cli, live, solo, backbone, tmp_path, caplog
):
    node, folder = live.node("south", solo, backbone, release="automatic"), live.folder / "south"
    older = shutil.copytree(folder, tmp_path / "older")
    live.operator.submit(solo, threads=1)
    _, stop = live.running(node)
    wait_until(lambda: live.operator.status()[0].state == "finished", "the end")
    trained, checkpoint = first_of(solo, "train"), node.export(tmp_path / "model")
    answer = cli("node", "record", folder, "--patient", trained["patient_id"])
    assert (trained["id"] in answer.out, answer.err) == (True, "")

    for lookup in (["--patient", trained["patient_id"]], ["--note", trained["id"]], ["south"]):
        answer = cli("node", "record", older, *lookup)
        assert all(words in answer.out for words in (checkpoint.id[:12], "(unknown)"))
        assert "went into them is unknown" in answer.err
    (use,) = sponge.ClinicNode(older).record("latest")
    assert (use.checkpoint, use.recorded, use.sent) == (checkpoint.id, False, True)
    assert "warning  record" in cli("node", "check", older).out
    assert "log is incomplete" in cli("node", "log", older).err

    logging.getLogger("sponge").addHandler(caplog.handler)  # A command has taken over the log.
    live.operator.withdraw("small study", "south")
    exported = f"It exported south to {tmp_path / 'model'}"
    wait_until(lambda: exported in caplog.text, "the node's log")
    stop()
    for command in (["check"], ["record"], ["log"], ["export", "genesis", "--out", tmp_path / "g"]):
        answer = cli("node", command[0], folder, *command[1:])
        assert (answer.status, exported in answer.out + answer.err) == (0, True)
    assert {use.status for use in node.record()} == {"withdrawn"}

    live.coordinator.revoke("south")
    shutil.rmtree(folder)
    assert [use.recorded for use in live.node("south", solo, backbone).record()] == [False]
    live.server.close()
    answer = cli("node", "record", older, "--patient", trained["patient_id"])
    assert ("(unknown)" in answer.out, "could not be read since" in answer.err) == (True, True)


def test_without_a_ledger_the_record_says_that_it_may_be_incomplete(cli, south):
    answer = cli("node", "record", south.path, "--patient", "nobody")
    assert (answer.status, "may lack checkpoints" in answer.err) == (0, True)


def test_a_simulated_node_is_compared_with_its_run(finished, tmp_path):
    folder = shutil.copytree(finished.path, tmp_path / "run") / "nodes/north"
    (folder / f"trainings/{finished.history.latest.id}.json").unlink()
    uses = sponge.ClinicNode(folder).record(patient="nobody")
    assert [(use.sequence, use.recorded) for use in uses] == [("south/north", False)]


@pytest.mark.parametrize(("key", "flag"), [("id", "--note"), ("patient_id", "--patient")])
def test_a_dev_note_is_said_to_have_calibrated(cli, south, study, key, flag):
    south.finish("train", "genesis")
    for split in ("dev", "test"):
        warnings = cli("node", "record", south.path, flag, first_of(study, split)[key]).err
        assert ("served to calibrate" in warnings) == (split == "dev")


def test_an_id_that_is_typed_a_little_differently_is_not_silently_absent(cli, south, study):
    south.finish("train", "genesis")
    record = first_of(study, "train")
    lookup = partial(cli, "node", "record", south.path, "--patient")
    assert record["id"] in lookup(f" {record['patient_id']}\t").out
    for alike in (record["patient_id"].lower(), f"00{record['patient_id']}"):
        assert "differs only in case or leading zeros" in lookup(alike).err
    assert "differs only" not in lookup(record["patient_id"]).err
    lookup("").refused("is empty")


def test_notes_with_no_ids_are_said_to_be_untraceable(cli, south, study, tmp_path):
    records = map(json.loads, study.with_name("south.jsonl").read_text().splitlines())
    bare = [{"text": record["text"], "codes": record["codes"]} for record in records]
    for earlier_work in ("studies", "results", "trainings"):
        shutil.rmtree(south.path / earlier_work)
    south.configure(data=str(write_notes(tmp_path / "bare.jsonl", bare)))
    south.finish("train", "genesis")
    assert "with no patient id" in cli("node", "record", south.path, "--patient", "p1").err
    assert "rows may since have moved" in cli("node", "record", south.path, "--note", "7").err
