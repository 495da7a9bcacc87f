import csv
import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st

import sponge
from sponge_core.backbone.loading import load_backbone
from sponge_core.term_normalization.accuracy import NEVER, Accuracy, threshold_for
from sponge_core.term_normalization.encoder import TermEncoder
from sponge_core.term_normalization.examples import random_splits
from sponge_core.term_normalization.ngrams import (
    NgramIndex,
    greatest,
    lengths_of,
    ngrams_of,
    rarities,
    weighted,
)
from sponge_core.term_normalization.settings import TermSettings
from tests.sponge_core.term_normalization.conftest import EXAMPLES
from tests.support.tables import as_csv

OF_EXAMPLES = {"HTN": "I10", "t2dm": "E11", "UTI": "N39"}
OF_TITLES = {"Gout": "M10", "migraña": "G43", "asthma, unspecified": "J45"}
MISSPELT = {"NEUMONIA": "J18", "astma": "J45", "migraines": "G43"}


def firsts(model, terms):
    rows = sponge.normalize_terms(model, list(terms), top=1, threshold=0)
    return {row.term: row.code for row in rows}


@pytest.mark.parametrize(
    ("changes", "known"),
    [
        ({"mode": "zero-shot"}, OF_TITLES),
        ({"mode": "zero-shot", "pooling": "first"}, OF_TITLES),
        ({"mode": "fine-tune"}, OF_EXAMPLES),
        ({"examples": None}, OF_TITLES | MISSPELT),
        ({}, OF_TITLES | MISSPELT | OF_EXAMPLES),
        ({"form": "paper", "mode": "pre-train", "epochs": 150}, OF_TITLES),
        ({"form": "paper", "mode": "fine-tune", "epochs": 150}, OF_EXAMPLES),
        ({"form": "paper", "epochs": 150}, OF_EXAMPLES),
    ],
)
def test_each_mode_knows_what_it_was_taught(train, changes, known):
    found = firsts(train(**changes), OF_TITLES | MISSPELT | OF_EXAMPLES)
    assert known.items() <= found.items()
    if changes.get("mode") == "fine-tune":
        assert set(found.values()) == set(OF_EXAMPLES.values())


@pytest.mark.parametrize("seed", [0, 1])
def test_a_repeated_example_beats_a_title_and_a_stray_example(train, tmp_path, seed):
    rows = [*EXAMPLES, *[("asthma", "J18.9")] * 5, ("asthma", "M10.9")]
    (path := tmp_path / "examples.csv").write_bytes(as_csv([("term", "code"), *rows]))
    found = firsts(train(examples=path, seed=seed), ["Asthma", "migraña"])
    assert found == {"Asthma": "J18", "migraña": "G43"}


def test_the_papers_form_trains_a_copy_of_the_whole_encoder(train, backbone):
    frozen = {k: v.clone() for k, v in load_backbone(str(backbone)).model.state_dict().items()}
    stored = safetensors.torch.load_file(train(form="paper") / "weights.safetensors")
    assert stored["head.weight"].shape == (7, 32)
    changed = [k for k, v in frozen.items() if not torch.equal(stored[f"encoder.{k}"], v)]
    assert {"embeddings.word_embeddings.weight", "encoder.layer.0.output.dense.weight"} < {*changed}
    after = load_backbone(str(backbone)).model.state_dict()
    assert all(torch.equal(after[key], weight) for key, weight in frozen.items())


@pytest.mark.parametrize("form", ["quick", "paper"])
def test_a_seed_gives_one_model(train, form):
    one, again, other = (
        (train(form=form, seed=seed) / "weights.safetensors").read_bytes() for seed in (1, 1, 2)
    )
    assert one == again != other


@pytest.mark.parametrize("pooling", ["mean", "first"])
def test_pooling_is_that_of_the_backbones_own_forward_pass(backbone, pooling):
    plain, texts = load_backbone(str(backbone)), ["gout", "type 2 diabetes with nephropathy"]
    for text, found in zip(texts, TermEncoder(plain, pooling)(texts), strict=True):
        top = plain.model(**plain.tokenizer(text, return_tensors="pt").to(plain.device))[0][0].cpu()
        wanted = top[0] if pooling == "first" else top.mean(dim=0)
        assert torch.cosine_similarity(found[-32:].float(), wanted, dim=0) > 0.99
    assert TermSettings.of(backbone="cambridgeltl/SapBERT-UMLS").pooling == "first"


def test_no_score_depends_on_the_other_terms(model):
    alone = sponge.normalize_terms(model, ["astma"], threshold=0)
    among = sponge.normalize_terms(model, ["astma", *OF_TITLES, *OF_EXAMPLES], threshold=0)[:5]
    assert [row.score for row in among] == pytest.approx([row.score for row in alone], abs=1e-3)


@given(st.lists(st.text("ab c", min_size=1, max_size=8).filter(str.strip), min_size=5, max_size=9))
def test_the_index_finds_each_candidates_nearest_text(texts):
    ngrams, owners = ngrams_of(texts[2:]), np.arange(len(texts) - 2) % 3
    rarity, asked, candidates = (
        rarities(ngrams, owners),
        ngrams_of(texts[:2]),
        np.array([[2, 0]] * 2),
    )
    index = NgramIndex.from_arrays(NgramIndex.of(ngrams, rarity, owners, 4).arrays(), 4)
    matches = index.compare(weighted(asked, rarity), lengths_of(asked, rarity), candidates)[1]
    cosines = (weighted(asked, rarity) @ weighted(ngrams, rarity).T).toarray()
    wanted = np.stack([cosines[:, owners == concept].max(axis=1) for concept in (2, 0)], axis=1)
    assert greatest(matches, matches.cosines, (2, 2)) == pytest.approx(wanted, abs=1e-5)


def test_nearness_adds_common_and_rare_ngrams():
    ngrams, owners = ngrams_of([f"acute {c * 4}" for c in "abcdefghijklmnop"]), np.arange(16)
    rarity = rarities(ngrams, owners)
    asked, texts = weighted(ngrams_of(["acute cccc", "z"]), rarity), weighted(ngrams, rarity)
    roots = texts.sqrt().toarray()
    centres = (texts.toarray() + roots / np.linalg.norm(roots, axis=1, keepdims=True)) / 2
    found = NgramIndex.of(ngrams, rarity, owners, 16).nearness(asked)
    assert found == pytest.approx(asked @ centres.T, abs=1e-5)
    assert found[0].argmax() == 2


def test_thresholds_and_accuracies_worked_out_on_paper():
    scores, right = np.array([0.9, 0.8, 0.6, 0.6, 0.2]), np.array([1, 1, 1, 0, 0], dtype=bool)
    assert [threshold_for(scores, right, p) for p in (1, 0.75, 0.5)] == pytest.approx(
        [0.7, 0.4, 0.1]
    )
    assert threshold_for(scores, ~right, 0.9) == NEVER
    ranked, answered = (
        np.array([[0, 1], [0, 1], [2, 0], [0, 1]]),
        np.array([1, 1, 1, 0], dtype=bool),
    )
    found = Accuracy.of([0, 1, 2, 3], ranked, answered, seen={0})
    assert found == Accuracy(4, 3, 0.5, 1.0, 1 / 3, 0.75, 0.75, 2 / 3)
    splits = random_splits(range(10), 0)
    assert [(len(a), sorted(a + b)) for a, b in splits] == [(6, list(range(10)))] * 3
    assert len({tuple(a) for a, _ in splits}) == 3


def test_it_abstains_below_the_threshold_of_dev(cli, train, tmp_path):
    rows = [*OF_EXAMPLES.items(), *OF_TITLES.items(), ("zzz", "I10"), ("zzz", "M10")]
    (dev := tmp_path / "dev.csv").write_bytes(as_csv([("term", "code"), *rows]))
    model = train(dev=dev, precision=1)
    (terms := tmp_path / "terms.txt").write_text("HTN\n\nzzz\n=gout\n")
    found = list(
        csv.DictReader(cli("terms", "normalize", model, terms, "--top", 2).out.splitlines())
    )
    assert [(row["id"], row["rank"], row["reason"][:6]) for row in found] == [
        *(("1", "1", ""), ("1", "2", ""), ("2", "", "empty "), ("3", "", "unsure")),
        *(("4", "1", ""), ("4", "2", "")),
    ]
    assert (found[0]["title"], found[4]["term"]) == ("Essential hypertension", "'=gout")
    scored = json.loads(cli("terms", "evaluate", model, dev, "--json").out)
    assert (scored["answered"], scored["right_when_answered"], scored["unseen_terms"]) == (
        0.75,
        1,
        4,
    )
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


def test_one_command_compares_modes_by_language(cli, tables, backbone, model, tmp_path):
    (test := tmp_path / "test.csv").write_text("term,code\nhtn,I10\nGota,M10\nAsma,J45")
    start = ("terms", "compare", "--ontology", f"{tables / 'titles.tsv'}=en,es", "--level", 3)
    own = ("--examples", tables / "examples.csv", "--test", test, "--backbone", backbone)
    assert cli(*start, *own, "--out", tmp_path).status == 0
    rows = csv.DictReader((tmp_path / "modes.csv").read_text().splitlines())
    found = {(row["mode"], row["languages"]): (row["seen"], row["unseen"]) for row in rows}
    assert len(found) == 10
    assert (found["fine-tune", ""], found["both", "en+es"]) == (("1.0", "0.0"), ("1.0", "1.0"))
    assert (tmp_path / "modes.png").read_bytes().startswith(b"\x89PNG")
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
def test_nothing_is_trained(cli, tables, tmp_path, options, words):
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
