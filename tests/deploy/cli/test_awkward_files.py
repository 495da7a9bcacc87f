"""A study, `predict` and `evaluate` read an awkward export as `data check` does."""

import csv
import io
import json
import sys

import pytest

import sponge
from sponge_core.data.notes import read_notes
from tests.support import tables
from tests.support.direct import InProcessRun, weights_of
from tests.support.studies import TINY, write_study


@pytest.fixture(scope="module")
def model(finished, tmp_path_factory):
    sponge.export(finished.path, "latest", folder := tmp_path_factory.mktemp("reader") / "model")
    return folder


def test_an_awkward_export_trains_and_scores_as_the_clean_one(
    finished, study, backbone, model, write, tmp_path
):
    notes = read_notes(clean := study.with_name("north.jsonl"))[::-1]
    rows = [["Nr", "Subject ID", "Befund"], *([n.id, n.patient_id, n.text] for n in notes)]
    codes = [["Nr", "ICD"], *([n.id, code.text.lower()] for n in notes for code in n.codes)]
    workbook = write("north.xlsx", tables.as_workbook([["Export"], *rows]))
    diagnoses = write("dx.csv", tables.as_csv(codes, ";", encoding="utf-16"))
    columns = {"id": "Nr", "text": "Befund"}
    clinics = {
        "south": {"data": "south.jsonl"},
        "north": {"data": "north.xlsx", "diagnoses": "dx.csv", "columns": columns},
        "east": {"data": "east.jsonl", "role": "evaluate"},
    }
    path = write_study(tmp_path, backbone, notes=90, clinics=clinics)
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert weights_of(InProcessRun(path, tmp_path / "run").finish().path) == weights_of(
        finished.path
    )
    metrics = sponge.evaluate(model, workbook, split="test", columns=columns, diagnoses=diagnoses)
    assert metrics.macro_ap == pytest.approx(sponge.evaluate(model, clean, split="test").macro_ap)


def test_a_study_with_its_own_labels_and_a_clinic_called_no(backbone, write, tmp_path):
    write("labels.csv", "code,title\nI50,heart failure\nfrail,=old and weak\nJ45,asthma\n")
    cells = (("heart failure", "I50.9"), ("weak", "frail"), ("gout", "M10.9"), ("asthma", "J45.9"))
    rows = [[f"{text} {n}", code] for n in range(10) for text, code in cells]
    notes = write("no.csv", tables.as_csv([["text", "codes"], *rows]))
    settings = json.dumps({"backbone": str(backbone), **TINY})
    text = f"name: own\nmodel: {settings}\nlabels: labels.csv\nclinics:\n  no: {{data: no.csv}}\n"
    run = InProcessRun(write("study.yaml", text), tmp_path / "run").finish()
    assert sponge.export(run.path, "latest", tmp_path / "model").sequence == "no"
    assert sponge.evaluate(tmp_path / "model", notes).categories == 3
    sponge.predict(tmp_path / "model", notes, tmp_path / "out.csv")
    assert ",frail,'=old and weak," in (tmp_path / "out.csv").read_text()


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("id,text\na,gout\nb,\n", [("a", "1", ""), ("b", "", "empty note")]),
        ('{"text": "gout"}\n{"text": null}\n', [("1", "1", ""), ("2", "", "empty note")]),
        ("He has had gout, and a fever,\nfor three days.", [("1", "1", "")]),
    ],
)
def test_predict_reads_standard_input(cli, model, monkeypatch, content, expected):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
    rows = csv.DictReader(io.StringIO(cli("predict", model, "-", "--out=-", "--top=1").out))
    assert [(row["id"], row["rank"], row["reason"]) for row in rows] == expected
