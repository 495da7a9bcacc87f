"""What a clinic's training learns, what it leaves alone, and when it stops."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch

from sponge_core.backbone.cache import EncodingCache
from sponge_core.codes.code_label import CodeLabel
from sponge_core.data.notes import read_notes
from sponge_core.data.synthetic import synthetic_datasets
from sponge_core.errors import TrainingError
from sponge_core.evaluation.metrics import ranking_metrics
from sponge_core.inference.scores import score_notes
from sponge_core.model.sponge import Sponge
from sponge_core.training.finetune import EarlyStop, finetune, log_odds


def finetuned(files, notes, folder, name="north", seed=1, dev=(), **changes):
    model = Sponge.from_files(replace(files, settings=files.settings.model_copy(update=changes)))
    return model, finetune(model, name, notes, EncodingCache(folder, model.encoder), seed, dev=dev)


def test_training_touches_neither_the_backbone_nor_other_heads(model, notes, tmp_path):
    frozen = {name: weight.clone() for name, weight in model.backbone.model.state_dict().items()}
    before = model.to_files()
    finetune(model, "north", notes[:16], EncodingCache(tmp_path, model.encoder), seed=1)
    after = model.to_files()
    assert (after.heads["genesis"], after.whitening) == (before.heads["genesis"], before.whitening)
    assert after.inputs != before.inputs
    assert all(torch.equal(w, frozen[k]) for k, w in model.backbone.model.state_dict().items())


def test_training_learns_what_carries_over_to_unseen_notes(genesis_files, tmp_path):
    (tmp_path / "notes.jsonl").write_bytes(synthetic_datasets(1, 300, seed=0)[0].jsonl)
    notes = read_notes(tmp_path / "notes.jsonl")
    train = [note for note in notes if note.split == "train"]
    rest = [note for note in notes if note.split != "train"]
    model, summary = finetuned(
        genesis_files(dimensions=64), train, tmp_path, epochs=3, head_lr=0.03, replay_notes=0
    )
    scores = score_notes(
        model, [note.text for note in rest], ["genesis", "north"], model.encoder.note
    )
    targets = model.labels.targets([note.categories for note in rest])
    quality = {head: ranking_metrics(targets, scores[head].logits).macro_ap for head in scores}
    assert summary.losses[-1] < 0.9 * summary.losses[0]
    assert quality["north"] > quality["genesis"] + 0.1


def test_the_seed_and_replay_decide_the_weights_and_the_cache_does_not(
    genesis_files, notes, tmp_path
):
    def weights(**options):
        return finetuned(genesis_files(), notes[:16], tmp_path, **options)[0].to_files().inputs

    cold = weights()
    assert weights() == cold
    assert cold not in (weights(seed=2), weights(replay_notes=0), weights(exploration=0))


def test_only_the_first_clinic_explores(genesis_files, notes, tmp_path):
    parent = finetuned(genesis_files(), notes[:16], tmp_path)[0].to_files()
    children = [finetuned(parent, notes[:16], tmp_path, "south", exploration=e)[0] for e in (0, 1)]
    assert children[0].to_files().inputs == children[1].to_files().inputs


def test_a_loss_that_is_not_finite_stops_training(genesis_files, notes, tmp_path):
    with pytest.raises(TrainingError, match=r"not finite.*Lower model\.head_lr"):
        finetuned(genesis_files(), notes, tmp_path, head_lr=1e30, bias_lr=1e30)


def test_rare_categories_share_one_starting_bias_that_tells_no_count():
    def biases(notes, counts):
        return log_odds(np.arange(notes)[:, None] < np.array(counts), np.array(counts) < 11)

    log_biases = biases(100, [0, 1, 10, 11, 50])
    assert log_biases[0] == log_biases[1] == log_biases[2] < log_biases[3] < log_biases[4] == 0
    assert biases(97, [7, 50])[0] == log_biases[0]


def test_the_bias_of_a_rare_category_is_never_trained(genesis_files, notes, tmp_path):
    parent = finetuned(genesis_files(), notes[:16], tmp_path)[0]
    child = finetuned(parent.to_files(), notes, tmp_path, "south", epochs=1)[0]
    common = child.labels.targets([note.categories for note in notes]).sum(axis=0) >= 11
    assert 0 < common.sum() < len(common)
    assert (child.heads["south"].bias != parent.heads["north"].bias).tolist() == common.tolist()


@pytest.mark.parametrize("learn_rare", [True, False])
def test_ignored_rare_categories_leave_no_trace(genesis_files, notes, tmp_path, learn_rare):
    def weights(training_notes):
        model = Sponge.from_files(genesis_files(epochs=1, replay_notes=1))
        cache = EncodingCache(tmp_path, model.encoder)
        finetune(model, "north", training_notes, cache, seed=1, learn_rare=learn_rare)
        return model.to_files()

    counts = Counter(category for note in notes for category in note.categories)
    common = {category for category, count in counts.items() if count >= 11}
    without = [
        replace(note, labelled=[CodeLabel("exact", tuple(note.categories & common))])
        for note in notes
    ]
    assert (weights(notes) == weights(without)) != learn_rare


def test_early_stopping_goes_back_to_the_best_epoch(genesis_files, notes, tmp_path):
    weight = torch.zeros(1)
    qualities = iter([0.2, None, 0.5, 0.4, 0.5])
    stop = EarlyStop([weight], patience=2)
    while not stop.is_due(next(qualities)):
        weight += 1
    stop.restore_best()
    assert weight.item() == 2
    genesis = genesis_files(epochs=30, patience=1, exploration=0.1)
    assert 3 < len(finetuned(genesis, notes[:8], tmp_path, dev=notes[8:24])[1].losses) < 30


def test_fedprox_keeps_the_weights_nearer_to_the_start(genesis_files, notes, tmp_path):
    genesis, moved = genesis_files(), []
    for mu in (0, 1000):
        heads = finetuned(genesis, notes[:8], tmp_path, proximal=mu, epochs=6)[0].heads
        moved.append(torch.dist(heads["north"].prototypes, heads["genesis"].prototypes))
    assert moved[1] < moved[0] / 2
