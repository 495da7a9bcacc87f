"""The frozen layers in reduced precision stay close to full precision."""

import pytest
import torch

from sponge_core.backbone.frozen_layers import FrozenLayers
from sponge_core.backbone.hardware import Int8Linear, has_int8

needs_int8 = pytest.mark.skipif(not has_int8(torch.device("cpu")), reason="needs an x86 CPU")


@needs_int8
def test_a_token_in_int8_does_not_depend_on_its_batch():
    generator, linear = torch.Generator().manual_seed(0), torch.nn.Linear(96, 40)
    rows = torch.randn(50, 96, generator=generator) * torch.logspace(-2, 3, 50)[:, None]
    with torch.no_grad():
        quick, exact = Int8Linear(linear), linear(rows)
        assert torch.equal(quick(rows)[:3], quick(rows[:3]))
        assert ((quick(rows) - exact).norm(dim=1) < 0.03 * exact.norm(dim=1)).all()


@pytest.mark.parametrize(
    "device",
    [
        pytest.param("cpu", marks=needs_int8),
        pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="GPU")),
    ],
)
def test_reduced_precision_is_used_and_is_close_to_full(genesis_builder, notes, device):
    if genesis_builder().backbone.device.type != device:
        pytest.skip("a GPU takes the CPU's place")
    states = []
    for builder in (genesis_builder(precision="full"), genesis_builder(precision="reduced")):
        layers = FrozenLayers(builder.backbone, builder.settings)
        windows = layers.tokenizer.windows_of_note(notes[0].text)
        states += [state for _, _, state in layers.run(windows)]
    assert not torch.equal(*states)
    assert torch.cosine_similarity(*states).mean() > 0.99
