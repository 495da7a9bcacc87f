"""Labelling notes whose diagnoses are free text with a term model, from `data check` on."""

import csv
import json

import pytest
import yaml

import sponge
from coordinator.run_folder import RunFolder
from protocol.checkpoints.manifest import child_fault
from sponge_core.codes.parsing import FREE_TEXT
from sponge_core.codes.resolver import Resolver
from sponge_core.data.free_text import phrases_in
from tests.support.direct import InProcessRun
from tests.support.studies import MARKERS, markers_in, write_notes, write_study
from tests.support.tables import as_csv

ODD = MARKERS[0]


@pytest.fixture(scope="module")
def abstaining(train, tmp_path_factory):
    """A term model that abstains on `ODD`, and on no other term of these tests."""
    rows = [("htn", "I10"), ("asthma", "J45"), ("gout", "M10"), (ODD, "I10"), (ODD, "J45")]
    (dev := tmp_path_factory.mktemp("dev") / "dev.csv").write_bytes(
        as_csv([("term", "code"), *rows])
    )
    return train(dev=dev, precision=1)


@pytest.mark.parametrize(
    ("cell", "codes", "phrases"),
    [
        ("diabetes, type 2; I10 | gout", ["I10"], ["diabetes, type 2", "gout"]),
        ("I10, J45 E11.9", ["I10", "J45", "E11.9"], []),
        ("D12 fracture\nE11.9 diabetes\nCIR007", ["E11.9", "CIR007"], ["D12 fracture"]),
        ("['gout', \"Crohn's\", 'B12']", [], ["gout", "Crohn's", "B12"]),
        ("N/A; -;", [], []),
    ],
)
def test_a_cell_may_mix_codes_and_words(cell, codes, phrases):
    parts = list(phrases_in(cell, 0, Resolver()))
    assert [part.text for part in parts if part.version != FREE_TEXT] == codes
    assert [part.text for part in parts if part.version == FREE_TEXT] == phrases


def test_unsure_phrases_wait_for_the_hospital_whose_corrections_win(cli, abstaining, tmp_path):
    rows = [("a", f"HTN; {ODD}"), ("b", f"{ODD.upper()}; E11.9"), ("c", "asthma"), ("d", "gout")]
    (notes := tmp_path / "notes.csv").write_bytes(as_csv([("text", "Diagnosis text"), *rows]))
    answer = cli("data", "check", notes, "--term-model", abstaining, "--json")
    check, file = json.loads(answer.out), tmp_path / "notes.csv.corrections.csv"
    assert check["in_words"] == {"model-labelled": 3, "corrected": 0, "unsure": 2}
    assert set(check["labels"]) == {"CIR007", "END002", "RSP009", "MUS033"}
    assert not markers_in(answer.out.encode())
    (row,) = csv.DictReader(file.read_text().splitlines())
    assert (row["term"].lower(), row["code"], row["notes"]) == (ODD, "", "2")
    assert file.stat().st_mode & 0o777 == 0o600

    edited = f"Term;Code;Wer\r\n{ODD};J18.9;Büro\r\nAsthma;none;\r\nhtn;G43;\r\n".encode("cp1252")
    file.write_bytes(edited)
    check = sponge.check_data(notes, term_model=abstaining)
    assert check.in_words == {"model-labelled": 1, "corrected": 4, "unsure": 0}
    assert check.labels == {"RSP002": 2, "END002": 1, "MUS033": 1, "NVS010": 1}
    assert file.read_bytes() == edited

    notes.write_bytes(notes.read_bytes() + f"e,{ODD}s".encode())
    assert "unsure, and ignored" in cli("data", "check", notes, "--term-model", abstaining).out
    after = list(csv.DictReader(file.read_text().splitlines()))
    assert [(r["term"], r["code"], r["Wer"]) for r in after][::3] == [
        (ODD, "J18.9", "Büro"),
        (f"{ODD}s", "", ""),
    ]
    for text, words in (
        (f"{ODD},XYZ", "row 2: the code has no"),
        (f"{ODD},I10\n{ODD},J45", "row 3"),
    ):
        file.write_text(f"term,code\n{text}")
        (answer := cli("data", "check", notes, "--term-model", abstaining)).refused(file, words)
        assert not markers_in(answer.err.encode())


@pytest.fixture
def in_words(abstaining, backbone, tmp_path):
    """A study in which `south` has free-text diagnoses, and `north` trains after it on codes."""
    study = write_study(tmp_path, backbone, {"epochs": 1}, compare=[], evaluations={"judges": 0})
    records = [json.loads(line) for line in (tmp_path / "south.jsonl").read_text().splitlines()]
    for place, record in enumerate(records):
        record["codes"] = [("htn", "asthma", "gout")[place % 3], ODD]
    write_notes(tmp_path / "south.jsonl", records)
    keys = yaml.safe_load(study.read_text())
    keys["clinics"]["south"]["term_model"] = str(abstaining)
    del keys["clinics"]["east"]
    study.write_text(yaml.safe_dump(keys, sort_keys=False))
    return study


def test_every_descendant_says_whose_labels_are_model_labelled(in_words, abstaining, tmp_path):
    run = InProcessRun(in_words, tmp_path / "run").finish().path
    history = RunFolder(run).history()
    assert [c.model_labelled for c in history.checkpoints.values()] == [(), *[("south",)] * 2]
    assert "model-labelled, from diagnoses in words, at: south." in sponge.report(run).read_text()
    rows = json.loads((run / "results.json").read_text())
    assert {(r["clinic"], r["model_labelled"]) for r in rows} == {("south", True), ("north", False)}
    outside = [p.read_bytes() for p in run.rglob("*") if p.is_file() and "nodes" not in p.parts]
    assert not any(markers_in(file) or bytes(abstaining) in file for file in outside)
    assert sponge.audit_verify(run).ok
    undeclared = history.latest.model_copy(update={"model_labelled": ()})
    assert "model-labelled" in child_fault(undeclared.job, history.find("south"), undeclared)


def test_a_partition_keeps_the_words(in_words, abstaining, tmp_path):
    partition = sponge.partition(
        tmp_path / "south.jsonl", tmp_path / "parts", clinics=2, term_model=abstaining
    )
    reading = yaml.safe_load(partition.study.read_text())["clinics"]["clinic-1"]
    data = reading.pop("data")
    del reading["role"]
    check = sponge.check_data(partition.study.with_name(data), **reading)
    assert (
        check.in_words["model-labelled"] == check.in_words["unsure"] == partition.clinics[0].notes
    )
