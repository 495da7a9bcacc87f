"""Scored notes that the scored checkpoint, or an ancestor, was trained on."""

import json
import shutil

import pytest

import sponge
from clinic_node.notes import ClinicNotes
from clinic_node.overlap import overlap_warnings
from deploy.simulation import scored_notes, simulate
from protocol.checkpoints.manifest import Inheritance
from sponge_core.data.splits import split_of
from tests.support.copied_node import CopiedNode
from tests.support.direct import InProcessRun
from tests.support.studies import id_in, markers_in, write_notes, write_study

LATER_STUDY = "1" * 64


@pytest.fixture
def south(tmp_path, finished):
    return CopiedNode(finished, "south", tmp_path)


def warnings_at(copy, checkpoint, study=None):
    node = copy.folder.node(copy.clinic, 1)
    notes = ClinicNotes.read(node.settings, node.state.labels_of(checkpoint))
    return overlap_warnings(node.state, notes, checkpoint, study or copy.run.history.id)


def with_a_test_note(make):
    """Return an edit that adds `make(a training record)` as a test note, under a split column."""

    def edit(records):
        records = [record | {"split": split_of(record["patient_id"])} for record in records]
        trained = next(record for record in records if record["split"] == "train")
        new = {"id": "new", "patient_id": "new", "text": "New.", "codes": trained["codes"]}
        others = [record for record in records if record["patient_id"] != trained["patient_id"]]
        return [*others, new | make(trained) | {"split": "test"}]

    return edit


@pytest.mark.parametrize(
    ("make", "way"),
    [
        (lambda trained: {"text": trained["text"]}, "text"),
        (lambda trained: {"text": trained["text"].replace(" ", "\r\n")}, "text"),
        (lambda trained: {"id": trained["id"]}, "note id"),
        (lambda trained: {"patient_id": trained["patient_id"]}, "patient"),
    ],
)
def test_the_same_text_note_or_patient_is_found_in_descendants_only(south, make, way):
    history = south.run.history
    assert warnings_at(south, history.latest) == []
    south.edit_notes(with_a_test_note(make))
    for name in ("south", "south/north"):
        (warning,) = warnings_at(south, history.find(name))
        assert warning.startswith("1 of ")
        assert f"test notes (same {way}: 1) were trained on by the checkpoint {name}" in warning
        assert not markers_in(warning.encode())
    assert warnings_at(south, history.genesis) == warnings_at(south, history.find("north")) == []


def test_a_later_study_inherits_the_training_of_its_genesis_model(south):
    history = south.run.history

    def genesis_from(name):
        return history.genesis.model_copy(update={"inherits": Inheritance.of(history.find(name))})

    assert warnings_at(south, genesis_from("south"), LATER_STUDY) == []
    south.configure(split_seed=1)
    assert "are too high" in warnings_at(south, genesis_from("south"), LATER_STUDY)[0]
    assert warnings_at(south, genesis_from("north"), LATER_STUDY) == []
    # The node learns what `south/north` descends from only by scoring it.
    assert "may descend" in warnings_at(south, genesis_from("south/north"), LATER_STUDY)[0]
    south.configure(split_seed=0)
    south.finish("evaluate", "south/north")
    south.configure(split_seed=1)
    assert "are too high" in warnings_at(south, genesis_from("south/north"), LATER_STUDY)[0]


def test_the_log_and_the_review_warn(cli, south, caplog):
    shutil.rmtree(south.path / "studies")
    south.configure(split_seed=1)
    job = south.finish("evaluate", "south/north").job
    assert "were trained on" in caplog.text
    assert "dev notes (same text: " in cli("node", "review", south.path).out
    assert "were trained on" in cli("node", "release", south.path, job).err


def test_a_simulation_warns_across_runs_and_clinics(
    cli, finished, study, backbone, tmp_path, monkeypatch
):
    monkeypatch.setattr(simulate, "run_to_end", lambda *_: None)  # It would only write a report.
    sponge.export(shutil.copytree(finished.path, tmp_path / "first"), "south", tmp_path / "earlier")
    clinics = {"south": {"data": "south.jsonl", "split_seed": 1}, "east": {"data": "east.jsonl"}}
    clinics["east"]["role"] = "evaluate"
    keys = {"genesis": {"model": "earlier"}, "clinics": clinics, "compare": []}
    later = write_study(tmp_path, backbone, {"epochs": 1}, notes=90, **keys)
    south, east = (
        list(map(json.loads, study.with_name(f"{name}.jsonl").read_text().splitlines()))
        for name in ("south", "east")
    )
    trained = {r["id"]: r for r in south if split_of(r["patient_id"]) == "train"}
    copy = next(iter(trained.values())) | {"id": "copy", "patient_id": id_in("test", "copy")}
    write_notes(tmp_path / "east.jsonl", [*east, copy])
    run = InProcessRun(later, tmp_path / "run").finish()
    answer = cli("simulate", later, "--out", run.path)
    tested = [record for record in south if split_of(record["patient_id"], 1) == "test"]
    count = sum(record["id"] in trained for record in tested)
    assert f" {count} of {len(tested)} test notes (same text: {count}) were trained" in answer.err
    assert "Clinic 'east': 1 of " in answer.err
    assert "Scores are too high at: east, south." in (run.path / "report.html").read_text("utf-8")
    shutil.rmtree(tmp_path / "first")
    monkeypatch.setattr(scored_notes, "write_report", lambda *_: None)
    assert "trained on then is unknown" in cli("simulate", later, "--out", run.path).err
