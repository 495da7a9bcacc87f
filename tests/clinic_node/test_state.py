"""The node's record of which notes trained which checkpoint."""

import json

import sponge
from sponge_core.data.notes import read_notes
from tests.support.studies import markers_in


def test_the_record_names_each_training_note_and_no_other(cli, finished, study):
    folder, notes = finished.path / "nodes/north", read_notes(study.with_name("north.jsonl"))
    trained = [note for note in notes if note.split == "train" and note.usable]
    uses = sponge.ClinicNode(folder).record("south/north")
    assert [(use.id, use.patient_id) for use in uses] == [(n.id, n.patient_id) for n in trained]
    assert {use.checkpoint for use in uses} == {finished.history.latest.id}
    of_note = json.loads(cli("node", "record", folder, "--note", trained[0].id, "--json").out)
    assert sorted(use["sequence"] for use in of_note) == ["north", "south/north"]
    assert markers_in(cli("node", "record", folder).out.encode())
    assert not markers_in(b"".join(p.read_bytes() for p in finished.path.glob("registry/**/*.db")))
