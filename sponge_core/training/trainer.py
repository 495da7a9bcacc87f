"""One training step: choose each note's winner, then go backward through it alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from sponge_core.errors import TrainingError
from sponge_core.model.encoding import Encoding
from sponge_core.model.head import Head
from sponge_core.model.sponge import Sponge
from sponge_core.model.winners import Winner, explore
from sponge_core.training.optimizer import WinnerAdam


class Example(NamedTuple):
    encoding: Encoding
    targets: NDArray[np.bool_]
    """`[categories]`"""
    weight: float
    """Its share of the step's loss."""
    ignored: NDArray[np.bool_] | None = None
    """`[categories]`: those that its loss leaves out."""


class Lesson(NamedTuple):
    loss: float
    """Summed over categories, before the example's weight."""
    winner: Winner


class Trainer:
    """Trains `head` and the model's input subnetworks for a known number of steps."""

    def __init__(
        self,
        model: Sponge,
        head: Head,
        steps: int,
        exploring: bool,
        random: np.random.Generator,
        fixed_biases: NDArray[np.bool_] | None = None,
    ) -> None:
        self.fixed_biases = (
            None if fixed_biases is None else torch.from_numpy(fixed_biases).to(head.bias.device)
        )
        self.model = model
        self.head = head
        self.random = random
        self.done = 0
        self.exploring_steps = model.settings.exploration * steps if exploring else 0
        self.optimizer = WinnerAdam(model.inputs.tensors().values(), head, model.settings, steps)

    @property
    def reach(self) -> float:
        """The share of its rivals that a winner is drawn from. It falls evenly to 0."""
        return max(0, 1 - self.done / self.exploring_steps) if self.exploring_steps else 0

    def step(self, batch: Sequence[Example]) -> list[Lesson]:
        lessons = [self.backward(example) for example in batch]
        if self.fixed_biases is not None and self.head.bias.grad is not None:
            # Adam leaves a value as it is while its gradient has always been zero.
            self.head.bias.grad.masked_fill_(self.fixed_biases, 0)
        self.optimizer.step(torch.cat([self.head.rows(one.winner.outputs) for one in lessons]))
        self.done += 1
        self._require_finite("a weight", *self.model.inputs.tensors().values())
        self._require_finite("a weight", *self.head.parameters())
        return lessons

    def backward(self, example: Example) -> Lesson:
        """Add one example's gradients."""
        inputs, encoding = self.model.inputs, example.encoding
        tokens = self._kept_tokens(encoding)
        with torch.no_grad():
            distances = self.head.distances(inputs.every(encoding, tokens))
        winner = explore(distances, self.reach, self.random)
        psi = inputs.one(encoding, tokens, winner.subnetwork)
        logits = self.head(psi, self.head.rows(winner.outputs))
        targets = torch.from_numpy(example.targets).to(logits)
        kept = None if example.ignored is None else torch.from_numpy(~example.ignored).to(logits)
        loss = functional.binary_cross_entropy_with_logits(logits, targets, kept, reduction="sum")
        self._require_finite("the loss", loss)
        (example.weight * loss).backward()
        return Lesson(loss.item(), winner)

    def _kept_tokens(self, encoding: Encoding) -> Tensor:
        words = encoding.words()
        kept = self.random.random(len(words)) >= self.model.settings.token_dropout
        return words[torch.from_numpy(kept)] if kept.any() else words

    def _require_finite(self, what: str, *tensors: Tensor) -> None:
        # A sum is not finite if any of its terms is not, and is far quicker to test.
        if not all(tensor.detach().sum().isfinite() for tensor in tensors):
            raise TrainingError(
                f"Training stopped after {self.done} steps, because {what} is not finite. Nothing "
                "of it was kept. Lower model.head_lr, model.bias_lr and model.input_lr."
            )
