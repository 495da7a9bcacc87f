"""What every method must do, and what sets each apart."""

import numpy as np
import pytest
import torch
import transformers

from sponge_core.backbone.cache import EncodingCache
from sponge_core.backbone.loading import Backbone, load_backbone
from sponge_core.inference.explanations.explainer import NoteEvidence
from sponge_core.inference.scores import NoteScorer
from sponge_core.model.files import ModelFiles
from sponge_core.model.settings import ModelSettings
from sponge_core.model.sponge import Sponge
from sponge_core.model.subnetworks import with_adapters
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


def train(files, notes, folder):
    model = Sponge.from_files(files)
    return model, finetune(model, "north", notes[:8], EncodingCache(folder, model.encoder), 1)


def check_contract(genesis, notes, folder):
    shared = load_backbone(genesis.settings.backbone).model.state_dict()
    frozen = {name: weight.clone() for name, weight in shared.items()}
    model, summary = train(genesis, notes, folder)
    files = model.to_files()
    assert summary.losses[-1] < summary.losses[0]
    assert files.inputs != genesis.inputs
    assert files.heads["genesis"] == genesis.heads["genesis"]
    assert train(genesis, notes, folder)[0].to_files() == files
    assert all(torch.equal(weight, frozen[name]) for name, weight in shared.items())

    files.save(folder / "model")
    loaded = Sponge.from_files(ModelFiles.load(folder / "model"))
    for head in ("north", None):
        before, after = (NoteEvidence(copy, notes[9].text, head) for copy in (model, loaded))
        assert np.array_equal(before.logits, after.logits)
    (likeliest,) = after.likeliest(1)
    assert after.winner(likeliest)[0] in files.heads
    highlighted = {(word.start, word.end) for word in after.highlights(likeliest)}
    assert highlighted
    assert highlighted <= set(after.words)
    scorer = NoteScorer(model, model.encoder.note(notes[9].text))
    ranked = scorer.by_rank("north")
    assert len(ranked) == model.settings.input_subnetworks * model.settings.prototypes
    torch.testing.assert_close(ranked[0], scorer.score("north").logits)


@pytest.mark.parametrize("name", METHODS)
def test_a_method_learns_repeats_loads_and_explains(
    installed, genesis_files, notes, tmp_path, name
):
    check_contract(genesis_files(**QUICK | METHODS[name]), notes, tmp_path)


@pytest.mark.parametrize("architecture", ["distilbert", "electra", "modernbert"])
def test_other_encoders_like_bert(genesis_files, notes, tmp_path, architecture):
    folder = write_backbone(tmp_path / "backbone", architecture=architecture)
    genesis = genesis_files(**QUICK, backbone=str(folder))
    check_contract(genesis, notes, tmp_path)
    plain, ids = load_backbone(str(folder)), torch.arange(5, 25)[None]
    idle = with_adapters(plain, genesis.settings)
    torch.testing.assert_close(idle(input_ids=ids)[0], plain.model(input_ids=ids)[0])


def test_the_stand_in_of_a_genesis_reads_as_the_whole_backbone_does(genesis_files, notes):
    model = Sponge.from_files(genesis_files(method="s-proto", precision="full"))
    vectors = []
    for reader in (model, on_cached_layers(model)):
        encoding = reader.encoder.note(" ".join(note.text for note in notes[:12]))
        vectors.append(reader.inputs.token_vectors(encoding, encoding.text_tokens(), 0))
    assert len(encoding.windows) > 16
    torch.testing.assert_close(*vectors, atol=5e-3, rtol=0)


def test_the_paper_profile_is_the_published_equations(genesis_files, notes):
    model = Sponge.from_files(genesis_files(**PAPER, adapters=2, most_tokens=9))
    head, encoding = model.heads["genesis"], model.encoder.note(notes[0].text)
    assert encoding.windows == (11,)
    tops = [model.inputs.top_layer(encoding, encoding.text_tokens(), t) for t in (0, 1)]
    psi = torch.stack([top @ matrix for top in tops for matrix in model.inputs.projections])
    v = torch.softmax(head.attention @ psi.mT, dim=-1) @ psi
    chances = torch.sigmoid(-(head.prototypes - v).norm(dim=-1)).view(6, 5, -1).amax(dim=1)
    scores = NoteScorer(model, encoding).score("genesis")
    assert scores.subnetwork == chances.argmax(dim=0).bincount().argmax()
    torch.testing.assert_close(scores.logits.sigmoid(), chances[scores.subnetwork])


def test_the_paper_profile_trains_as_many_parameters_as_the_manual_says(genesis_builder):
    config = transformers.XLMRobertaConfig(vocab_size=8, max_position_embeddings=514)
    with torch.device("meta"):
        frozen = transformers.XLMRobertaModel(config).requires_grad_(False)
        builder, settings = genesis_builder(), ModelSettings(profile="paper")
        backbone = Backbone(builder.backbone.files, frozen, None, torch.device("meta"))
        labels = builder.labels.of_custom({str(number): "" for number in range(509)})
        model = Sponge(settings, backbone, labels, builder.titles)
        count = sum(tensor.numel() for tensor in model.trained_tensors(model.blank_head()))
    assert count == 6 * 894_528 + 3 * 196_608 + 5 * 260_608 == 7_260_032
