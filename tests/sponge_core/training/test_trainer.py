"""A training step moves the winners alone, at a rate that rises and falls."""

import numpy as np
import torch

from sponge_core.training.optimizer import rate_factor
from sponge_core.training.trainer import Example, Trainer


def test_losers_are_unchanged_bit_for_bit_even_if_they_won_before(model, notes):
    head, projections = model.heads["genesis"], model.settings.projections
    trainer = Trainer(model, head, 1000, exploring=True, random=np.random.default_rng(0))
    tensors = {**model.inputs.tensors(), "W": head.attention, "u": head.prototypes}
    winners = set()
    for note, targets in zip(
        notes[:20], model.labels.targets([n.categories for n in notes[:20]]), strict=True
    ):
        before = {name: tensor.detach().clone() for name, tensor in tensors.items()}
        (result,) = trainer.step([Example(model.encoder.note(note.text), targets, 1.0)])
        adapter, projection = divmod(result.subnetwork, projections)
        winners.add(result.subnetwork)
        for name in model.inputs.tensors():
            won = name.startswith(f"adapter.{adapter}.") or name == f"projection.{projection}"
            assert torch.equal(tensors[name], before[name]) != won, name
        for name in "Wu":
            moved = (tensors[name] != before[name]).any(dim=1).nonzero()[:, 0]
            assert moved.tolist() == sorted(result.rows.tolist())
    assert len(winners) > 3


def test_the_rate_warms_up_and_then_falls():
    assert [rate_factor(step, 2, 6) for step in range(6)] == [0.5, 1, 1, 0.75, 0.5, 0.25]
