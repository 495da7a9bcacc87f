"""`Sponge.forward` against `literal.py`. Encodings are kept in half precision, hence 2e-3."""

import numpy as np
import pytest
import torch

from sponge_core.backbone.hardware import best_device
from sponge_core.inference.scores import NoteScorer
from sponge_core.model.sponge import Sponge
from sponge_core.training.trainer import Example, Trainer
from tests.sponge_core.model import literal
from tests.support.backbone import write_backbone

CLOSE = {"atol": 2e-3, "rtol": 2e-3}


@torch.no_grad()
def shake(tensors, size, seed=0):
    generator = torch.Generator().manual_seed(seed)
    for tensor in tensors:
        tensor += size * torch.randn(tensor.shape, generator=generator).to(tensor)


@pytest.fixture(params=[1, 2], ids=["recipe 1", "recipe 2"])
def varied_model(request, genesis_files):
    """Return a model whose subnetworks and heads are so far apart that rounding decides nothing."""
    settings = {"adapters": 3, "prototypes": 3, "precision": "full", "token_dropout": 0}
    model = Sponge.from_files(genesis_files(recipe=request.param, **settings))
    shake(model.inputs.tensors().values(), 0.2)
    for seed, name in enumerate(("north", "south"), start=1):
        shake(model.add_head(name).parameters(), 0.1, seed)
    return model


def score(model, text, head):
    return NoteScorer(model, model.encoder.note(text)).score(head)


@pytest.mark.parametrize("architecture", ["bert", "xlm-roberta"])
@pytest.mark.parametrize("adapter_layers", [1, 2, 3])
def test_cached_path_equals_the_librarys_forward_pass(
    genesis_builder, notes, tmp_path, architecture, adapter_layers
):
    folder = write_backbone(tmp_path / "backbone", architecture=architecture)
    model = genesis_builder(
        backbone=str(folder), adapter_layers=adapter_layers, pretrain_steps=0, precision="full"
    ).build()
    shake(model.inputs.tensors().values(), 0.2)
    windows = model.encoder.tokenizer.windows_of_note(notes[0].text)
    encoding = model.encoder.note(notes[0].text)
    assert len(windows) > 1
    tokens = torch.arange(len(encoding.state))
    tops = [model.inputs.top_layer(encoding, tokens, adapter) for adapter in (0, 1)]
    for adapter, top in enumerate(tops):
        whole = torch.cat([literal.top_layers(model, window, adapter)[-1] for window in windows])
        torch.testing.assert_close(top, whole, atol=1e-2, rtol=2e-3)
    assert (tops[0] - tops[1]).abs().max() > 0.1


@pytest.mark.parametrize("head", ["genesis", "south", None])
def test_logits_and_winners(varied_model, notes, head):
    merged = varied_model.settings.hydra == "merged"
    if merged:
        varied_model.heads["south"].set_calibration(0.7, -1)
    heads = [head] if head else ["genesis", "north", "south"][merged:]
    for text in (note.text[:120] for note in notes[:2]):
        with torch.no_grad():
            logits, subnetwork, outputs = literal.forward(varied_model, text, heads)
        scores = score(varied_model, text, head)
        assert (scores.subnetwork, scores.outputs.tolist()) == (subnetwork, outputs)
        torch.testing.assert_close(scores.logits, logits, **CLOSE)


@pytest.mark.parametrize("shortlist", [0, 4])
def test_gradients_through_the_winner_alone(varied_model, notes, shortlist):
    varied_model.settings = varied_model.settings.model_copy(update={"shortlist": shortlist})
    head, text = varied_model.heads["south"], notes[0].text[:120]
    tensors = {**varied_model.inputs.tensors(), **dict(head.named_parameters())}
    (targets,) = varied_model.labels.targets([notes[0].categories])
    logits = literal.forward(varied_model, text, ["south"])[0]
    in_loss = sorted({*logits.argsort()[-shortlist:].tolist(), *np.flatnonzero(targets)})
    loss = literal.loss(logits[in_loss], targets[in_loss])
    expected = torch.autograd.grad(loss, list(tensors.values()), allow_unused=True)

    trainer = Trainer(varied_model, head, 1, exploring=False, random=np.random.default_rng(0))
    result = trainer.backward(Example(varied_model.encoder.note(text), targets, 1.0))
    assert result.loss == pytest.approx(loss.item(), rel=1e-3)
    for (name, tensor), gradient in zip(tensors.items(), expected, strict=True):
        assert (tensor.grad is None) == (gradient is None), name
        if gradient is not None and "adapter_down" in name:
            # Half precision may put one unit on the other side of its ReLU, for one token.
            errors = (tensor.grad - gradient).view(len(gradient), -1).norm(dim=1)
            assert errors.sort().values[:-1].norm() <= 0.01 * gradient.norm(), name
        elif gradient is not None:
            assert (tensor.grad - gradient).norm() <= 0.01 * gradient.norm(), name


def test_the_end_of_a_long_note_is_read(varied_model, notes):
    start = " ".join(note.text for note in notes[:30])
    layers = varied_model.encoder.layers
    tokens = [token for window in layers.tokenizer.windows_of_note(start) for token in window[1:-1]]
    assert tokens == varied_model.backbone.tokenizer(start, add_special_tokens=False)["input_ids"]
    assert (
        max(map(len, layers.tokenizer.windows_of_note(start))) <= varied_model.settings.window + 2
    )
    gout, asthma = (score(varied_model, f"{start} {end}", "genesis") for end in ("gout", "asthma"))
    assert not torch.equal(gout.logits, asthma.logits)


def test_no_head_wins_hydra_by_its_bias(varied_model, notes):
    del varied_model.heads["genesis"]
    varied_model.heads["south"].load_state_dict(varied_model.heads["north"].state_dict())
    shake(varied_model.heads["south"].parameters(), 0.005)
    before = score(varied_model, notes[0].text, None)
    varied_model.heads["south"].bias.data += 50
    after = score(varied_model, notes[0].text, None)
    assert torch.equal(after.outputs, before.outputs)
    assert (after.logits - before.logits).std() < 1e-4
    assert len({output // 3 for output in before.outputs.tolist()}) > 1


def test_a_saved_model_gives_the_same_logits(varied_model, notes):
    saved = Sponge.from_files(varied_model.to_files())
    assert torch.equal(
        *(score(model, notes[0].text, None).logits for model in (saved, varied_model))
    )


def test_a_later_lap_replaces_a_head_with_a_copy_of_the_newest(model):
    model.add_head("north")
    model.add_head("south").bias.data += 1
    again = model.add_head("north")
    assert list(model.heads) == ["genesis", "south", "north"]
    assert torch.equal(again.bias, model.heads["south"].bias)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_is_used_if_there_is_one(model):
    assert best_device().type == model.heads["genesis"].bias.device.type == "cuda"
