"""What every method must do, and what sets each apart."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from sponge_core.backbone.cache import EncodingCache
from sponge_core.backbone.loading import Backbone, load_backbone
from sponge_core.errors import InputError
from sponge_core.inference.explanations.explainer import NoteEvidence
from sponge_core.model.files import ModelFiles
from sponge_core.model.scorer import NoteScorer
from sponge_core.model.settings import ModelSettings
from sponge_core.model.sponge import Sponge
from sponge_core.model.subnetworks.whole_backbone import with_adapters
from sponge_core.training.early_stopping import EarlyStop
from sponge_core.training.finetune import finetune
from sponge_core.training.genesis import on_cached_layers
from tests.support.backbone import write_backbone

QUICK = {"head_lr": 0.02, "bias_lr": 0.02, "epochs": 3, "pretrain_steps": 2, "replay_notes": 1}
PAPER = {"profile": "paper", "pretrain_steps": 0, "replay_notes": 0}
METHODS = {
    "sponge": {},
    "sponge(1,1,1)": {"adapters": 1, "projections": 1, "prototypes": 1},
    "no ontology": {"start": "random", "pretrain_steps": 0, "replay_notes": 0, "exploration": 0},
    **{kind: {"adapter_type": kind, "adapter_layers": 0} for kind in ("lora", "prefix", "prompt")},
    **{name: {"method": name} for name in ("s-proto", "fine-tuning", "adapter", "best-token")},
    "paper": {**PAPER, "adapters": 2, "projections": 2},
    **{f"paper {m}": {**PAPER, "method": m} for m in ("s-proto", "fine-tuning", "adapter")},
}


def trained(files, notes, folder, name="north", dev=()):
    model = Sponge.from_files(files)
    return model, finetune(model, name, notes[:8], EncodingCache(folder, model.encoder), 1, dev=dev)


def meets_the_contract(genesis, notes, folder):
    shared = load_backbone(genesis.settings.backbone).model.state_dict()
    frozen = {name: weight.clone() for name, weight in shared.items()}
    model, summary = trained(genesis, notes, folder)
    files = model.to_files()
    assert summary.losses[-1] < summary.losses[0]
    assert (files.inputs != genesis.inputs, files.heads["genesis"]) == (
        True,
        genesis.heads["genesis"],
    )
    assert trained(genesis, notes, folder)[0].to_files() == files
    assert all(torch.equal(weight, frozen[name]) for name, weight in shared.items())

    files.save(folder / "model")
    loaded = Sponge.from_files(ModelFiles.load(folder / "model"))
    for head in ("north", None):
        before, after = (NoteEvidence(one, notes[9].text, head) for one in (model, loaded))
        assert np.array_equal(before.logits, after.logits)
    winner, highlights = after.evidence(after.likeliest(1)[0])
    assert winner.head in files.heads
    assert {(one.start, one.end) for one in highlights} <= set(after.words)
    contest = NoteScorer(model, model.encoder.note(notes[9].text))
    ranked = contest.by_rank("north")
    assert len(ranked) == model.settings.subnetworks * model.settings.prototypes
    torch.testing.assert_close(ranked[0], contest.verdict("north").logits)


@pytest.mark.parametrize("name", METHODS)
def test_it_learns_repeats_loads_and_explains(installed, recipe, notes, tmp_path, name):
    meets_the_contract(recipe(**QUICK | METHODS[name]).obtain(), notes, tmp_path)


@pytest.mark.parametrize("architecture", ["distilbert", "electra", "modernbert"])
def test_other_encoders_like_bert(recipe, notes, tmp_path, architecture):
    folder = write_backbone(tmp_path / "backbone", architecture=architecture)
    genesis = recipe(**QUICK, backbone=str(folder)).obtain()
    meets_the_contract(genesis, notes, tmp_path)
    plain, ids = load_backbone(str(folder)), torch.arange(5, 25)[None]
    idle = with_adapters(plain, genesis.settings)
    torch.testing.assert_close(idle(input_ids=ids)[0], plain.model(input_ids=ids)[0])


def test_a_decoder_is_refused(tmp_path):
    folder = write_backbone(tmp_path / "backbone")
    transformers.GPT2Config().save_pretrained(folder)
    with pytest.raises(InputError, match=r"gpt2 model\. Choose an encoder"):
        load_backbone(str(folder))


def test_the_stand_in_of_a_genesis_reads_as_the_whole_backbone_does(recipe, notes):
    model = Sponge.from_files(recipe(method="s-proto", precision="full").obtain())
    found = []
    for one in (model, on_cached_layers(model)):
        encoding = one.encoder.note(" ".join(note.text for note in notes[:12]))
        found.append(one.inputs.one(encoding, encoding.words(), 0))
    assert len(encoding.windows) > 16
    torch.testing.assert_close(*found, atol=5e-3, rtol=0)


def test_the_paper_profile_is_the_published_equations(recipe, notes):
    model = Sponge.from_files(recipe(**PAPER, adapters=2, most_tokens=9).obtain())
    head, encoding = model.heads["genesis"], model.encoder.note(notes[0].text)
    assert encoding.windows == (11,)
    tops = [model.inputs.top_layer(encoding, encoding.words(), t) for t in (0, 1)]
    psi = torch.stack([top @ matrix for top in tops for matrix in model.inputs.projections])
    v = torch.softmax(head.attention @ psi.mT, dim=-1) @ psi
    chances = torch.sigmoid(-(head.prototypes - v).norm(dim=-1)).view(6, 5, -1).amax(dim=1)
    verdict = NoteScorer(model, encoding).verdict("genesis")
    assert verdict.subnetwork == chances.argmax(dim=0).bincount().argmax()
    torch.testing.assert_close(verdict.logits.sigmoid(), chances[verdict.subnetwork])


def test_the_paper_profile_trains_as_many_parameters_as_the_manual_says(recipe):
    config = transformers.XLMRobertaConfig(vocab_size=8, max_position_embeddings=514)
    with torch.device("meta"):
        frozen = transformers.XLMRobertaModel(config).requires_grad_(False)
        own, settings = recipe(), ModelSettings(profile="paper")
        backbone = Backbone(own.backbone.files, frozen, None, torch.device("meta"))
        labels = own.labels.of_own({str(number): "" for number in range(509)})
        model = Sponge(settings, backbone, labels, own.titles)
        count = sum(tensor.numel() for tensor in model.trained_tensors(model.blank_head()))
    assert count == 6 * 894_528 + 3 * 196_608 + 5 * 260_608 == 7_260_032


def test_stored_settings_do_not_lean_on_a_profile():
    settings = ModelSettings(profile="paper", most_tokens=0, patience=0)
    assert ModelSettings.stored(settings.model_dump(mode="json")) == settings


def test_early_stopping_goes_back_to_the_best_epoch(recipe, notes, tmp_path):
    weight, qualities = torch.zeros(1), iter([0.2, None, 0.5, 0.4, 0.5])
    stop = EarlyStop([weight], qualities.__next__, patience=2)
    while not stop.is_due():
        weight += 1
    stop.restore()
    assert weight.item() == 2
    genesis = recipe(epochs=30, patience=1, exploration=0.1).obtain()
    assert 3 < len(trained(genesis, notes, tmp_path, dev=notes[8:24])[1].losses) < 30


def test_fedprox_keeps_the_weights_nearer_to_the_start(recipe, notes, tmp_path):
    genesis, moved = recipe().obtain(), []
    for mu in (0, 1000):
        settings = genesis.settings.model_copy(update={"proximal": mu, "epochs": 6})
        heads = trained(replace(genesis, settings=settings), notes, tmp_path)[0].heads
        moved.append(torch.dist(heads["north"].prototypes, heads["genesis"].prototypes))
    assert moved[1] < moved[0] / 2
