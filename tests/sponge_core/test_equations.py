"""The fast path against the literal one. Encodings are kept in half precision, hence 2e-3."""

import numpy as np
import pytest
import torch

from sponge_core.model.sponge import Sponge
from sponge_core.training.trainer import Example, Trainer
from tests.sponge_core import literal
from tests.support.backbone import write_backbone

CLOSE = {"atol": 2e-3, "rtol": 2e-3}


@torch.no_grad()
def shake(tensors, size, seed=0):
    generator = torch.Generator().manual_seed(seed)
    for tensor in tensors:
        tensor += size * torch.randn(tensor.shape, generator=generator).to(tensor)


@pytest.fixture
def varied(model):
    """Its subnetworks and heads are far apart, so that rounding decides no winner."""
    shake(model.inputs.tensors().values(), 0.2)
    shake(model.branch("other").parameters(), 0.1, seed=1)
    return model


@pytest.mark.parametrize("architecture", ["bert", "xlm-roberta"])
@pytest.mark.parametrize("adapter_layers", [1, 2, 3])
def test_cached_path_equals_the_librarys_forward_pass(
    recipe, notes, tmp_path, architecture, adapter_layers
):
    folder = write_backbone(tmp_path / "backbone", architecture=architecture)
    model = recipe(backbone=str(folder), adapter_layers=adapter_layers, pretrain_steps=0).build()
    shake(model.inputs.tensors().values(), 0.2)
    windows = model.encoder.layers.windows_of_note(notes[0].text)
    encoding = model.encoder.note(notes[0].text)
    assert len(windows) > 1
    tops = [model.inputs.top_layer(encoding, adapter) for adapter in (0, 1)]
    for adapter, top in enumerate(tops):
        whole = torch.cat([literal.top_layers(model, window, adapter)[-1] for window in windows])
        torch.testing.assert_close(top, whole, atol=1e-2, rtol=2e-3)
    assert (tops[0] - tops[1]).abs().max() > 0.1


@pytest.mark.parametrize("heads", [["genesis"], ["other"], ["genesis", "other"]])
def test_logits_and_winners(varied, notes, heads):
    for note in notes[:3]:
        with torch.no_grad():
            logits, subnetwork, outputs = literal.forward(varied, note.text, heads)
        verdict = varied.verdict(varied.distances(varied.encoder.note(note.text), heads))
        assert verdict.winner.subnetwork == subnetwork
        assert verdict.winner.outputs.tolist() == outputs
        torch.testing.assert_close(verdict.logits, logits, **CLOSE)


def test_gradients_through_the_winner_alone(varied, notes):
    varied.settings = varied.settings.model_copy(update={"token_dropout": 0})
    head, text = varied.heads["other"], notes[0].text
    tensors = {**varied.inputs.tensors(), **dict(head.named_parameters())}
    (targets,) = varied.labels.targets([notes[0].categories])
    loss = literal.loss(literal.forward(varied, text, ["other"])[0], targets)
    expected = torch.autograd.grad(loss, list(tensors.values()), allow_unused=True)

    trainer = Trainer(varied, head, 1, exploring=False, random=np.random.default_rng(0))
    lesson = trainer.backward(Example(varied.encoder.note(text), targets, 1.0))
    assert lesson.loss == pytest.approx(loss.item(), rel=1e-3)
    for (name, tensor), gradient in zip(tensors.items(), expected, strict=True):
        assert (tensor.grad is None) == (gradient is None), name
        if gradient is not None:
            assert (tensor.grad - gradient).norm() <= 0.01 * gradient.norm(), name


def test_the_end_of_a_long_note_is_read(model, notes):
    start = " ".join(note.text for note in notes[:30])
    layers = model.encoder.layers
    tokens = [token for window in layers.windows_of_note(start) for token in window[1:-1]]
    assert tokens == model.backbone.tokenizer(start, add_special_tokens=False)["input_ids"]
    assert max(map(len, layers.windows_of_note(start))) <= model.settings.window + 2
    one, other = (model.encoder.note(f"{start} {end}") for end in ("gout", "asthma"))
    assert not torch.equal(*(model.distances(e, ["genesis"])["genesis"] for e in (one, other)))


def test_no_head_wins_hydra_by_its_bias(varied, notes):
    varied.heads["other"].load_state_dict(varied.heads["genesis"].state_dict())
    shake(varied.heads["other"].parameters(), 0.005)
    distances = varied.distances(varied.encoder.note(notes[0].text), ["genesis", "other"])
    before = varied.verdict(distances).winner
    varied.heads["other"].bias.data += 50
    assert torch.equal(varied.verdict(distances).winner.outputs, before.outputs)
    assert {output // 3 for output in before.outputs.tolist()} == {0, 1}


def test_a_saved_model_gives_the_same_logits(varied, notes):
    def logits(model):
        encoding = model.encoder.note(notes[0].text)
        return model.verdict(model.distances(encoding, list(model.heads))).logits

    assert torch.equal(logits(Sponge.from_files(varied.to_files())), logits(varied))
