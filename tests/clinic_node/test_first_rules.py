"""A study of the first reading rules keeps them, and says where today's would differ."""

import pytest

from clinic_node.first_rules import first_label_spaces, reading_warnings
from clinic_node.jobs.node import Node
from clinic_node.notes import ClinicNotes, read_file
from clinic_node.settings import NodeSettings
from sponge_core.codes.labels import LabelSpace
from sponge_core.data.splits import split_of
from tests.support.studies import write_notes

TODAY = LabelSpace.of_ccsr()
FIRST = TODAY.with_rules(1)


@pytest.fixture
def records():
    return [
        {"id": f"n{n}", "patient_id": f"p{n}", "text": f"Note {n}.", "codes": ["I10"]}
        for n in range(40)
    ]


@pytest.fixture
def node(tmp_path, records):
    data = write_notes(tmp_path / "notes.jsonl", records)
    return Node(NodeSettings(clinic="a", data=data, folder=tmp_path / "node", threads=1))


def test_one_node_keeps_each_studys_split_and_counts_the_difference(node):
    first = ClinicNotes.read(node.settings, FIRST)
    moved = sum(note.split != split_of(note.patient_id) for note in first.all)
    assert moved
    assert node.check(TODAY).warnings == []
    (warning,) = node.check(FIRST).warnings
    assert warning.endswith(f"differ. Notes in another split: {moved}.")
    assert ClinicNotes.read(node.settings, FIRST).fingerprint == first.fingerprint


def test_nothing_is_said_if_both_rules_agree(node, records):
    write_notes(node.settings.data, [r | {"split": split_of(r["patient_id"])} for r in records])
    assert node.check(FIRST).warnings == []


def test_texts_and_labels_that_today_would_differ_are_counted(node, records):
    records = [record | {"split": split_of(record["patient_id"])} for record in records]
    page = "<html><body><p>A <b>bold</b> note.</p></body></html>"
    edits = [{"text": page}, {"codes": ["U07.2"]}, {"codes": ["I10", "I64"]}, {"codes": ["I64"]}]
    write_notes(node.settings.data, [*map(dict.__or__, records, edits), *records[4:]])
    assert page in {note.text for note in ClinicNotes.read(node.settings, FIRST).all}
    assert (
        node.check(FIRST)
        .warnings[-1]
        .endswith("another text: 1. Notes with other labels: 2. Notes that would be used too: 1.")
    )


def test_a_refusal_by_todays_rules_is_only_a_warning(node):
    kept = read_file(node.settings, FIRST)
    write_notes(node.settings.data, [])
    assert "Today's rules would refuse" in reading_warnings(kept, node.settings, FIRST)[0]


def test_label_spaces_of_the_first_rules_are_found_among_a_nodes_files(node):
    for content in (FIRST.model_dump_json(), TODAY.model_dump_json(), "weights"):
        node.state.files.put(content.encode())
    assert list(first_label_spaces(node.state)) == [FIRST]
