"""The audit of what a checkpoint gives away about the notes."""

import json

import numpy as np
import pytest

import sponge
from sponge_core.data.notes import read_notes
from tests.support.direct import InProcessRun
from tests.support.studies import write_notes, write_study


@pytest.fixture(scope="module")
def overfitted(tmp_path_factory, backbone):
    """Each note is a few unique words with a random code, which can only be memorised."""
    random, folder = np.random.default_rng(0), tmp_path_factory.mktemp("overfitted")
    known = sorted(w for w in (backbone / "vocab.txt").read_text("utf-8").split() if w.isalpha())
    words = random.permutation([word for word in known if len(word) >= 5])[:360].reshape(120, 3)
    model = {"epochs": 25, "head_lr": 0.03, "dimensions": 64, "replay_notes": 0}
    study = write_study(folder, backbone, model, clinics={"south": {"data": "south.jsonl"}})
    codes = sorted({c for note in read_notes(folder / "south.jsonl") for c in note.categories})
    splits = ["train", "train", "dev", "test"] * 30
    rows = zip(words, random.choice(codes, 120), splits, strict=True)
    records = [
        {"text": " ".join(text), "codes": code, "split": split} for text, code, split in rows
    ]
    write_notes(folder / "south.jsonl", records)
    run = InProcessRun(study, folder / "run")
    run.step()
    return run.path / "nodes/south"


def test_it_detects_a_model_that_was_overfitted_on_purpose(cli, overfitted):
    attacks = sponge.audit_privacy(overfitted).attacks
    notes = [attack for attack in attacks if attack.target == "notes"]
    assert [(attack.members, attack.others, attack.succeeds) for attack in notes] == [
        (60, 60, True)
    ] * 3
    assert min(attack.auroc.low for attack in notes) > 0.8
    assert max(attack.tpr_at_1_percent_fpr.low for attack in notes) > 0.2
    assert [attack.succeeds for attack in attacks if attack.target == "words"][-1]
    assert "held-out one? Better than chance" in cli("audit", "privacy", overfitted).out


def test_it_finds_nothing_in_the_genesis(cli, overfitted):
    (attack,) = json.loads(cli("audit", "privacy", overfitted, "genesis", "--json").out)["attacks"]
    assert attack["auroc"]["low"] < 0.5 < attack["auroc"]["high"]
    assert (attack["succeeds"], attack["tpr_at_1_percent_fpr"]["value"] < 0.1) == (False, True)
    cli("audit", "privacy", overfitted, "north").refused("trained no checkpoint 'north'")
    cli("audit", "privacy", overfitted.parents[1]).refused("nodes/CLINIC")
