from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch

from sponge_core.backbone.cache import EncodingCache
from sponge_core.backbone.hardware import best_device
from sponge_core.data.labelling import CodeLabel
from sponge_core.data.notes import read_notes
from sponge_core.data.synthetic import synthetic_datasets
from sponge_core.errors import TrainingError
from sponge_core.evaluation.metrics import ranking_metrics
from sponge_core.inference.scores import score_notes
from sponge_core.model.routing import draw_outputs, draw_subnetwork, ranked_subnetworks
from sponge_core.model.settings import ModelSettings
from sponge_core.model.sponge import Sponge
from sponge_core.training.finetune import finetune, log_odds
from sponge_core.training.optimizer import rate_factor
from sponge_core.training.trainer import Example, Trainer


def trained(files, notes, folder, name="north", seed=1, **changes):
    model = Sponge.from_files(replace(files, settings=files.settings.model_copy(update=changes)))
    return model, finetune(model, name, notes, EncodingCache(folder, model.encoder), seed)


def test_the_default_profile_has_rivals_at_every_level():
    settings = ModelSettings()
    assert min(settings.adapters, settings.projections, settings.prototypes) > 1


def test_losers_are_unchanged_bit_for_bit_even_if_they_won_before(model, notes):
    head, projections = model.heads["genesis"], model.settings.projections
    trainer = Trainer(model, head, 1000, exploring=True, random=np.random.default_rng(0))
    tensors = {**model.inputs.tensors(), "W": head.attention, "u": head.prototypes}
    winners = set()
    for note, targets in zip(
        notes[:20], model.labels.targets([n.categories for n in notes[:20]]), strict=True
    ):
        before = {name: tensor.detach().clone() for name, tensor in tensors.items()}
        (lesson,) = trainer.step([Example(model.encoder.note(note.text), targets, 1.0)])
        adapter, projection = divmod(lesson.subnetwork, projections)
        winners.add(lesson.subnetwork)
        for name in model.inputs.tensors():
            won = name.startswith(f"adapter.{adapter}.") or name == f"projection.{projection}"
            assert torch.equal(tensors[name], before[name]) != won, name
        for name in "Wu":
            moved = (tensors[name] != before[name]).any(dim=1).nonzero()[:, 0]
            assert moved.tolist() == sorted(lesson.rows.tolist())
    assert len(winners) > 3


def test_training_touches_neither_the_backbone_nor_other_heads(model, notes, tmp_path):
    frozen = {name: weight.clone() for name, weight in model.backbone.model.state_dict().items()}
    before = model.to_files()
    finetune(model, "north", notes[:16], EncodingCache(tmp_path, model.encoder), seed=1)
    after = model.to_files()
    assert (after.heads["genesis"], after.whitening) == (before.heads["genesis"], before.whitening)
    assert after.inputs != before.inputs
    assert all(torch.equal(w, frozen[k]) for k, w in model.backbone.model.state_dict().items())


def test_a_later_lap_replaces_a_head_with_a_copy_of_the_newest(model):
    model.branch("north")
    model.branch("south").bias.data += 1
    again = model.branch("north")
    assert list(model.heads) == ["genesis", "south", "north"]
    assert torch.equal(again.bias, model.heads["south"].bias)


def test_it_learns_what_carries_over_to_unseen_notes(recipe, tmp_path):
    (tmp_path / "notes.jsonl").write_bytes(synthetic_datasets(1, 400, seed=0)[0].jsonl)
    notes = read_notes(tmp_path / "notes.jsonl")
    train = [note for note in notes if note.split == "train"]
    rest = [note for note in notes if note.split != "train"]
    model, summary = trained(
        recipe(dimensions=64).obtain(), train, tmp_path, epochs=4, head_lr=0.03
    )
    scores = score_notes(
        model, [note.text for note in rest], ["genesis", "north"], model.encoder.note
    )
    targets = model.labels.targets([note.categories for note in rest])
    quality = {head: ranking_metrics(targets, one.logits).macro_ap for head, one in scores.items()}
    assert summary.losses[-1] < 0.9 * summary.losses[0]
    assert quality["north"] > quality["genesis"] + 0.1


def test_the_seed_and_replay_decide_the_weights_and_the_cache_does_not(recipe, notes, tmp_path):
    def weights(**options):
        return trained(recipe().obtain(), notes[:16], tmp_path, **options)[0].to_files().inputs

    cold = weights()
    assert weights() == cold
    assert cold not in (weights(seed=2), weights(replay_notes=0), weights(exploration=0))


def test_only_the_first_clinic_explores(recipe, notes, tmp_path):
    parent = trained(recipe().obtain(), notes[:16], tmp_path)[0].to_files()
    children = [trained(parent, notes[:16], tmp_path, "south", exploration=e)[0] for e in (0, 1)]
    assert children[0].to_files().inputs == children[1].to_files().inputs


def test_exploration_narrows_from_all_rivals_to_the_best():
    distances = torch.rand((6, 3, 40), generator=torch.Generator().manual_seed(0))
    random = np.random.default_rng(0)
    drawn = [{draw_subnetwork(distances, r, random) for _ in range(200)} for r in (1, 0.4, 0)]
    assert [len(one) for one in drawn] == [6, 3, 1]
    assert drawn[2] == {ranked_subnetworks(distances)[0]}
    assert torch.equal(draw_outputs(distances[0], 0, random), distances[0].argmin(dim=0))


def test_a_loss_that_is_not_finite_stops_training(recipe, notes, tmp_path):
    with pytest.raises(TrainingError, match=r"not finite.*Lower model\.head_lr"):
        trained(recipe().obtain(), notes, tmp_path, head_lr=1e30, bias_lr=1e30)


def test_rare_categories_share_one_starting_bias_that_tells_no_count():
    def biases(notes, counts):
        return log_odds(np.arange(notes)[:, None] < np.array(counts), np.array(counts) < 11)

    found = biases(100, [0, 1, 10, 11, 50])
    assert found[0] == found[1] == found[2] < found[3] < found[4] == 0
    assert biases(97, [7, 50])[0] == found[0]


def test_the_bias_of_a_rare_category_is_never_trained(recipe, notes, tmp_path):
    parent = trained(recipe().obtain(), notes[:16], tmp_path)[0]
    child = trained(parent.to_files(), notes, tmp_path, "south")[0]
    common = child.labels.targets([note.categories for note in notes]).sum(axis=0) >= 11
    assert 0 < common.sum() < len(common)
    assert (child.heads["south"].bias != parent.heads["north"].bias).tolist() == common.tolist()


@pytest.mark.parametrize("learn_rare", [True, False])
def test_ignored_rare_categories_leave_no_trace(recipe, notes, tmp_path, learn_rare):
    def weights(own):
        model = Sponge.from_files(recipe().obtain())
        cache = EncodingCache(tmp_path, model.encoder)
        finetune(model, "north", own, cache, seed=1, learn_rare=learn_rare)
        return model.to_files()

    counts = Counter(category for note in notes for category in note.categories)
    common = {category for category, count in counts.items() if count >= 11}
    without = [
        replace(note, labelled=[CodeLabel("exact", tuple(note.categories & common))])
        for note in notes
    ]
    assert (weights(notes) == weights(without)) != learn_rare


def test_the_rate_warms_up_and_then_falls():
    assert [rate_factor(step, 2, 6) for step in range(6)] == [0.5, 1, 1, 0.75, 0.5, 0.25]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_is_used_if_there_is_one(model):
    assert best_device().type == model.heads["genesis"].bias.device.type == "cuda"
