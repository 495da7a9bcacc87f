"""Tests `sponge predict` and `sponge evaluate`."""

import csv
import json
import shutil

import pytest

import sponge
from coordinator.planning import head_choices
from protocol.jobs.results import METRICS
from sponge_core.data.notes import read_notes
from tests.support.studies import write_notes


@pytest.fixture(scope="module")
def exported(finished, tmp_path_factory):
    """A model that was exported from a copy of the run, which is then deleted."""
    folder = tmp_path_factory.mktemp("exported")
    sponge.export(shutil.copytree(finished.path, folder / "run"), "latest", folder / "model")
    shutil.rmtree(folder / "run")
    return folder / "model"


@pytest.fixture
def north(study):
    return study.with_name("north.jsonl")


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream))


@pytest.mark.parametrize(
    ("clinic", "options", "heads"),
    [
        ("north", [], "hydra"),
        ("south", ["--head", "south"], "own"),
        ("east", ["--clinic", "east"], None),
    ],
)
def test_evaluate_gives_what_the_clinic_reported(
    cli, finished, exported, study, clinic, options, heads
):
    notes = study.with_name(f"{clinic}.jsonl")
    metrics = json.loads(cli("evaluate", exported, notes, "--split=test", "--json", *options).out)
    evaluation = finished.history.evaluations[finished.history.latest.id, clinic]
    wanted = ("test", heads or evaluation.best)
    (score,) = [score for score in evaluation.scores if (score.split, score.reading) == wanted]
    assert {name: metrics[name] for name in METRICS} == pytest.approx(score.metrics)


def test_evaluate_uses_the_calibration_that_the_clinic_fitted(cli, finished, exported, north):
    fitted = head_choices.calibrations(finished.history, finished.history.latest)["north"]
    options = ("evaluate", exported, north, "--split=dev", "--clinic=north", "--json")
    metrics = json.loads(cli(*options).out)
    assert metrics["threshold"] == fitted.threshold
    for other in (0.04, 0.3, 0.9):
        changed = json.loads(cli(*options, "--threshold", other).out)
        assert changed["threshold"] == other
        assert changed["micro_f1"] <= metrics["micro_f1"]
    assert {"macro_f1", "precision_at_5", "precision_at_8", "calibration_error"} < metrics.keys()
    cli(*options, "--threshold", 2).refused("between 0 and 1")


def test_a_notes_probabilities_do_not_depend_on_the_others(exported, north, tmp_path):
    note = read_notes(north)[5]
    alone = write_notes(tmp_path / "one.jsonl", [{"id": note.id, "text": note.text}])
    among = [row for row in sponge.predict(exported, north) if row.id == note.id]
    assert sponge.predict(exported, alone) == among


def test_predict_ranks_each_note_of_a_split(cli, exported, north, tmp_path):
    for name, options in (("top.csv", ["--top", 3]), ("all.jsonl", ["--all"])):
        answer = cli("predict", exported, north, "--out", tmp_path / name, "--split=dev", *options)
        assert answer.status == 0
    top = rows_of(tmp_path / "top.csv")
    all_rows = [json.loads(line) for line in (tmp_path / "all.jsonl").read_text().splitlines()]
    ids = [note.id for note in read_notes(north) if note.split == "dev"]
    assert list(top[0]) == ["id", "code", "title", "probability", "rank", "reason"]
    assert [(row["id"], row["rank"]) for row in top] == [(i, r) for i in ids for r in "123"]
    first_three = [row for row in all_rows if row["rank"] <= 3]
    assert top == [{key: str(value or "") for key, value in row.items()} for row in first_three]
    chances = [row["probability"] for row in all_rows if row["id"] == ids[0]]
    assert (len(chances), chances) == (18, sorted(chances, reverse=True))
    assert 0 < chances[-1] < chances[0] < 1


def test_predict_needs_no_labels_and_keeps_every_note(cli, exported, tmp_path):
    records = [{"id": "=1+1", "text": "gout"}, {"id": "007", "text": " "}]
    notes = write_notes(tmp_path / "notes.jsonl", records)
    answer = cli("predict", exported, notes, "--out", tmp_path / "out.csv", "--top", 1)
    assert [(r["id"], r["rank"]) for r in rows_of(tmp_path / "out.csv")] == [
        ("'=1+1", "1"),
        ("007", ""),
    ]
    assert "warning: Empty notes" in answer.err


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--head", "nort"], "Did you mean 'north'"),
        (["--clinic", "west"], "not evaluated at a clinic 'west'"),
        (["--head", "north", "--clinic", "north"], "Give one of them"),
        (["--split", "exam"], "train, dev or test"),
        (["--top", 0], "1 or more"),
        (["--backbone", "./nowhere"], "does not exist"),
    ],
)
def test_a_mistake_leaves_the_earlier_output(cli, exported, north, tmp_path, options, words):
    earlier = "id,code,title,probability,rank,reason\n1,,,,,empty note\n"
    (out := tmp_path / "out.csv").write_text(earlier)
    cli("predict", exported, north, "--out", out, *options).refused(words)
    assert out.read_text() == earlier


def test_a_wrong_path_is_refused(cli, finished, exported, north, tmp_path):
    cli("predict", exported, north, "--out", north).refused("the input itself")
    cli("predict", exported, north, "--out", tmp_path / "out.xlsx").refused(".csv or .jsonl")
    cli("predict", exported, north, "--out", north / "out.csv").refused("not a folder")
    cli("evaluate", finished.path, north).refused("is not a model", "sponge export")
    cli("export", finished.path, "genesis", "--out", exported).refused("already holds")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.csv.gz", "out.html"])
def test_out_replaces_only_an_empty_file_or_an_earlier_result(cli, exported, tmp_path, name):
    notes = write_notes(tmp_path / "notes.jsonl", [{"id": "1", "text": "gout"}])
    out = tmp_path / name
    command = ("explain" if name.endswith(".html") else "predict", exported, notes, "--out", out)
    annotated = b"id,code,title,probability,rank,reason,checked by\n"
    for content in (annotated, notes.read_bytes(), b"{broken", b"\x1f\x8b\x08", b"\n<html>"):
        out.write_bytes(content)
        cli(*command).refused(out, "not an earlier result")
        assert out.read_bytes() == content
    out.write_bytes(b"")
    assert cli(*command, "--top", 2).status == 0
    earlier = out.read_bytes()
    assert cli(*command, "--top", 1).status == 0
    assert b"" != out.read_bytes() != earlier


def test_controls_are_escaped_on_the_screen_and_kept_in_a_file(cli, exported, tmp_path):
    name = "a\x1b]0;title\x07\x9b2J\u202eb\rc"
    notes = write_notes(tmp_path / "notes.jsonl", [{"id": name, "text": "gout"}])
    answer = cli("predict", exported, notes, "--out", "-", "--top", 1)
    (row,) = csv.DictReader(answer.out.splitlines())
    assert row["id"] == r"a\u001b]0;title\u0007\u009b2J\u202eb\u000dc"
    assert "give --out a file" in answer.err
    assert "escapes" not in cli("predict", exported, notes, "--out", tmp_path / "out.csv").err
    assert {row["id"] for row in rows_of(tmp_path / "out.csv")} == {name}
