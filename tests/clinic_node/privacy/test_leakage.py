import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score, roc_curve

import sponge
from clinic_node.privacy.disclosure import may_give_losses, scored_categories
from protocol.study.clinic import Privacy
from sponge_core.data.notes import read_notes
from sponge_core.data.synthetic import synthetic_datasets
from sponge_core.privacy.attack import score_attacks
from tests.support.direct import DirectRun
from tests.support.studies import markers_in, write_notes, write_study


@given(guess=st.lists(st.integers(0, 30), min_size=250, max_size=250), members=st.integers(5, 245))
def test_the_figures_are_scikit_learns(guess, members):
    guess, member = np.array(guess, dtype=float), np.arange(250) < members
    (attack,) = score_attacks("notes", member, range(250), {"guess": guess})
    false, true, _ = roc_curve(member, guess, drop_intermediate=False)
    assert attack.auroc.value == pytest.approx(roc_auc_score(member, guess), abs=1e-4)
    assert attack.tpr_at_1_percent_fpr.value == pytest.approx(true[false <= 0.01].max(), abs=1e-4)


def test_copies_of_a_patients_note_do_not_narrow_the_interval():
    guess, member = np.random.default_rng(0).random(40), np.arange(40) < 20
    once = score_attacks("notes", member, range(40), {"": guess})[0]
    often = score_attacks(
        "notes", member.repeat(9), np.arange(40).repeat(9), {"": guess.repeat(9)}
    )[0]
    assert once.auroc == often.auroc
    assert once.auroc.low < 0.5 < once.auroc.high
    assert score_attacks("notes", member[16:], range(24), {"": guess[16:]}) == []


@pytest.fixture(scope="module")
def overfitted(tmp_path_factory, backbone):
    """Each note is a few words of its own with a code drawn by lot, which only memory can learn."""
    random, folder = np.random.default_rng(0), tmp_path_factory.mktemp("overfitted")
    known = sorted(w for w in (backbone / "vocab.txt").read_text("utf-8").split() if w.isalpha())
    words = random.permutation([word for word in known if len(word) >= 5])[:360].reshape(120, 3)
    model = {"epochs": 25, "head_lr": 0.03, "dimensions": 64, "replay_notes": 0}
    study = write_study(folder, backbone, model, clinics={"south": {"data": "south.jsonl"}})
    codes = sorted({c for note in read_notes(folder / "south.jsonl") for c in note.categories})
    splits = ["train", "train", "dev", "test"] * 30
    rows = zip(words, random.choice(codes, 120), splits, strict=True)
    records = [{"text": " ".join(own), "codes": code, "split": split} for own, code, split in rows]
    write_notes(folder / "south.jsonl", records)
    run = DirectRun(study, folder / "run")
    run.step()
    return run.path / "nodes/south"


def test_it_detects_a_model_that_was_overfitted_on_purpose(cli, overfitted):
    attacks = sponge.audit_privacy(overfitted).attacks
    notes = [attack for attack in attacks if attack.target == "notes"]
    assert [(one.members, one.others, one.succeeds) for one in notes] == [(60, 60, True)] * 3
    assert min(one.auroc.low for one in notes) > 0.8
    assert max(one.tpr_at_1_percent_fpr.low for one in notes) > 0.2
    assert [one.succeeds for one in attacks if one.target == "words"][-1]
    assert "held-out one? Better than chance" in cli("audit", "privacy", overfitted).out


def test_it_finds_nothing_in_the_genesis(cli, overfitted):
    (attack,) = json.loads(cli("audit", "privacy", overfitted, "genesis", "--json").out)["attacks"]
    assert attack["auroc"]["low"] < 0.5 < attack["auroc"]["high"]
    assert (attack["succeeds"], attack["tpr_at_1_percent_fpr"]["value"] < 0.1) == (False, True)
    cli("audit", "privacy", overfitted, "north").refused("trained no checkpoint 'north'")
    cli("audit", "privacy", overfitted.parents[1]).refused("nodes/CLINIC")


def test_the_record_names_each_training_note_and_no_other(cli, finished, study):
    folder, notes = finished.path / "nodes/north", read_notes(study.with_name("north.jsonl"))
    trained = [note for note in notes if note.split == "train" and note.usable]
    uses = sponge.ClinicNode(folder).record("south/north")
    assert [(use.id, use.patient_id) for use in uses] == [(n.id, n.patient_id) for n in trained]
    assert {use.checkpoint for use in uses} == {finished.history.latest.id}
    one = json.loads(cli("node", "record", folder, "--note", trained[0].id, "--json").out)
    assert sorted(use["sequence"] for use in one) == ["north", "south/north"]
    assert markers_in(cli("node", "record", folder).out.encode())
    assert not markers_in(b"".join(p.read_bytes() for p in finished.path.glob("registry/**/*.db")))


def test_a_rare_category_is_scored_only_as_one_of_many():
    def shown(counts, **privacy):
        targets = np.arange(40)[:, None] < np.array(counts)
        return scored_categories(targets, np.array(counts), Privacy(**privacy)).tolist()

    assert shown([10, 11]) == shown([1, 11]) == shown([0, 11]) == [False, True]
    assert shown([10, 11], smallest_count=5) == [True, True]
    assert shown([1, 2, 3, 4, 20]) == [True] * 5
    assert shown([1, 2, 3, 4, 20], rare_categories="ignore") == [False] * 4 + [True]
    found = [may_give_losses(np.array(c), Privacy()) for c in ([0], [3, 20], [11], [1] * 5)]
    assert found == [False, False, True, True]


def test_a_study_of_one_rare_category_learns_no_figure_about_it(backbone, tmp_path):
    rows = [json.loads(line) for line in synthetic_datasets(1, 60, 0)[0].jsonl.splitlines()]
    labelled = [
        {"text": row["text"], "codes": "INF006" if n < 9 else "CIR007", "split": split}
        for n, (row, split) in enumerate(zip(rows, ["train", "dev", "test"] * 20, strict=True))
    ]
    keys = {"labels": ["INF006"], "clinics": {"south": {"data": "rare.jsonl"}}}
    study = write_study(tmp_path, backbone, **keys)
    write_notes(tmp_path / "rare.jsonl", labelled)
    history = DirectRun(study, tmp_path / "run").finish().history
    scores = [score for one in history.evaluations.values() for score in one.scores]
    assert {(score.categories, *score.metrics.values()) for score in scores} == {(0, *[None] * 4)}
    assert history.trainings[history.latest.id].losses == ()
    assert sponge.report(tmp_path / "run").exists()
