"""The `terms` commands and their Python functions, from files to answers."""

import csv
import json
import shutil

import pytest

import sponge
from tests.sponge_core.term_normalization.conftest import OF_EXAMPLES, OF_TITLES
from tests.support.tables import as_csv


def test_a_model_abstains_below_the_threshold_of_dev(cli, train, tmp_path):
    rows = [*OF_EXAMPLES.items(), *OF_TITLES.items(), ("zzz", "I10"), ("zzz", "M10")]
    (dev := tmp_path / "dev.csv").write_bytes(as_csv([("term", "code"), *rows]))
    model = train(dev=dev, precision=1)
    (terms := tmp_path / "terms.txt").write_text("HTN\n\nzzz\n=gout\n")
    printed = cli("terms", "normalize", model, terms, "--top", 2).out
    answers = list(csv.DictReader(printed.splitlines()))
    assert [(row["id"], row["rank"], row["reason"][:6]) for row in answers] == [
        *(("1", "1", ""), ("1", "2", ""), ("2", "", "empty "), ("3", "", "unsure")),
        *(("4", "1", ""), ("4", "2", "")),
    ]
    assert (answers[0]["title"], answers[4]["term"]) == ("Essential hypertension", "'=gout")
    cli("terms", "normalize", model, terms, "--out", dev).refused(dev, "not an earlier result")
    scored = json.loads(cli("terms", "evaluate", model, dev, "--json").out)
    assert (scored["answered"], scored["right_when_answered"]) == (0.75, 1)
    assert scored["unseen_terms"] == 4
    assert {path.stat().st_mode & 0o777 for path in model.iterdir()} == {0o600}


def test_codes_that_the_ontology_lacks_are_counted_and_named(cli, tables, backbone, tmp_path):
    more = "bad back,M54.5\nlumbago,M54.5\nfever,R50\n,I10\n"
    (examples := tmp_path / "more.csv").write_text((tables / "examples.csv").read_text() + more)
    (extra := tmp_path / "extra.csv").write_text("code,term\nK21,reflux")
    start = ("terms", "train", "--ontology", tables / "titles.tsv", extra, "--backbone", backbone)
    answer = cli(*start, "--examples", examples, "--out", tmp_path / "model")
    assert "lacks, left out: 3 ('M54.5', 'R50')" in answer.err
    assert "no term or no code, left out: 1" in answer.err
    assert "9 concepts, 17 terms of the ontology, 12 examples" in answer.out
    assert sponge.evaluate_terms(tmp_path / "model", examples).lacking == {"M54.5": 2, "R50": 1}


def test_one_command_compares_modes_by_language(cli, tables, backbone, tmp_path):
    (test := tmp_path / "test.csv").write_text("term,code\nhtn,I10\nGota,M10\nAsma,J45")
    start = ("terms", "compare", "--ontology", f"{tables / 'titles.tsv'}=en,es", "--level", 3)
    flags = ("--examples", tables / "examples.csv", "--test", test, "--backbone", backbone)
    for other in (tmp_path / "modes.csv", tmp_path / "modes.png"):
        other.write_text("someone else's")
        cli(*start, *flags, "--out", tmp_path).refused(other, "not an earlier result")
        other.unlink()
    assert cli(*start, *flags, "--out", tmp_path).status == 0
    rows = csv.DictReader((tmp_path / "modes.csv").read_text().splitlines())
    accuracies = {(row["mode"], row["languages"]): (row["seen"], row["unseen"]) for row in rows}
    assert len(accuracies) == 10
    assert accuracies["fine-tune", ""] == ("1.0", "0.0")
    assert accuracies["both", "en+es"] == ("1.0", "1.0")
    assert (tmp_path / "modes.png").read_bytes().startswith(b"\x89PNG")


def test_random_splits_test_on_two_fifths_of_the_examples_three_times(train, tables):
    model = train(mode="fine-tune")
    assert sponge.evaluate_terms(model, tables / "examples.csv", random=True).terms == 3 * 5


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--mode", "both"), ["needs examples"]),
        (("--mode", "zeroshot"), ["--mode", "'zero-shot'"]),
        (("--level", "three"), ["--level is 'three'"]),
        (("--language", "es"), ["no term in 'es'", "column 0", "FILE=es,en"]),
        (("--epochs", 3), ["--form paper"]),
        (("--precision", 90), ["--precision is '90.0'"]),
        (("--ontology", "nowhere.csv"), ["nowhere.csv", "no such file"]),
        (("--column", "text=A"), ["term, code"]),
    ],
)
def test_a_wrong_option_is_refused_before_training(cli, tables, tmp_path, options, words):
    start = ("terms", "train", "--ontology", tables / "titles.tsv", "--out", tmp_path / "model")
    cli(*start, *options).refused(*words)
    assert not list(tmp_path.iterdir())


def test_a_wrong_or_damaged_model_is_named(cli, model, tables, finished, tmp_path):
    terms = tables / "examples.csv"
    sponge.export(finished.path, "latest", other := tmp_path / "other")
    cli("terms", "normalize", other, terms).refused("a model of diagnoses", "terms train")
    cli("predict", model, terms, "--out", "-").refused("a model of terms", "sponge export")
    cli("terms", "train", "--ontology", "icd10cm", "--out", model).refused("holds other files")
    (copy := shutil.copytree(model, tmp_path / "copy") / "weights.safetensors").write_bytes(b"")
    cli("terms", "normalize", copy.parent, terms).refused(copy, "damaged")


def test_a_list_of_only_empty_terms_gets_a_reason_for_each(model):
    assert [row.reason for row in sponge.normalize_terms(model, ["", "?"])] == ["empty term"] * 2
