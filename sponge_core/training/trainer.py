"""One training step: a forward pass for each note, and a backward pass through its winners."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from sponge_core.backbone.encoder import Encoding
from sponge_core.errors import TrainingError
from sponge_core.model.heads.base import Head
from sponge_core.model.settings import ModelSettings
from sponge_core.model.sponge import NoteInput, Sponge, TrainingChoices
from sponge_core.training.optimizer import WinnerAdam


class Example(NamedTuple):
    """A note to train on, with `targets` `[categories]` and its `weight` in the step's loss."""

    encoding: Encoding
    targets: NDArray[np.bool_]
    weight: float
    ignored: NDArray[np.bool_] | None = None
    """`[categories]`: the categories that the loss leaves out."""


class StepResult(NamedTuple):
    """An example's loss before its weight, and the input subnetwork and head rows that won."""

    loss: float
    subnetwork: int
    rows: Tensor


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
        settings: ModelSettings | None = None,
    ) -> None:
        """`settings` take the place of the model's own, to train at other learning rates."""
        self.model = model
        self.head = head
        self.random = random
        self.settings = settings = settings or model.settings
        self.optimizer = WinnerAdam(model.inputs.tensors(), head, settings, steps)
        self.steps_done = 0
        self._fixed_biases = fixed_biases
        self._exploring_steps = settings.exploration * steps if exploring else 0
        self._tensors = model.trained_tensors(head)
        self._starts = {t: t.detach().clone() for t in self._tensors if settings.proximal}

    @property
    def exploration_rate(self) -> float:
        """The share of the candidates that a winner is drawn from, which falls evenly to 0."""
        return max(0, 1 - self.steps_done / self._exploring_steps) if self._exploring_steps else 0

    def step(self, batch: Sequence[Example]) -> list[StepResult]:
        """Update the weights on one batch, and return a result for each example."""
        results = [self.backward(example) for example in batch]
        # FedProx: the loss gains `proximal`/2 times the squared change of the weights.
        for tensor, start in self._starts.items():
            if tensor.grad is not None:
                tensor.grad.add_(tensor.detach() - start, alpha=self.settings.proximal)
        bias = self.head.bias
        if self._fixed_biases is not None and bias.grad is not None:
            # Adam leaves a value as it is while its gradient has always been zero.
            bias.grad.masked_fill_(torch.from_numpy(self._fixed_biases).to(bias.device), 0)
        self.optimizer.step(torch.cat([result.rows for result in results]))
        self.steps_done += 1
        self._require_finite("a weight", *self._tensors)
        return results

    def backward(self, example: Example) -> StepResult:
        """Add the gradients of one example's loss, which is summed over its categories."""
        note = NoteInput(example.encoding, self._drop_tokens(example.encoding.text_tokens()))
        loss_categories = partial(self._loss_categories, example)
        choices = TrainingChoices(self.exploration_rate, self.random, loss_categories)
        scores = self.model.forward(note, [self.head], choices)
        targets = torch.from_numpy(example.targets).to(scores.logits)[scores.categories]
        loss = functional.binary_cross_entropy_with_logits(scores.logits, targets, reduction="sum")
        self._require_finite("the loss", loss)
        (example.weight * loss).backward()
        rows = self.head.rows(scores.outputs, scores.categories)
        return StepResult(loss.item(), scores.subnetwork, rows)

    def _loss_categories(self, example: Example, logits: Tensor) -> Tensor:
        """Return the note's true categories and its hardest negatives.

        The other categories would add little to the gradient, and take most of the time.
        """
        counted = np.ones_like(example.targets) if example.ignored is None else ~example.ignored
        likeliest = logits.argsort(descending=True, stable=True).cpu().numpy()
        in_loss = example.targets & counted
        in_loss[likeliest[counted[likeliest]][: self.settings.shortlist or None]] = True
        return torch.from_numpy(np.flatnonzero(in_loss)).to(logits.device)

    def _drop_tokens(self, tokens: Tensor) -> Tensor:
        kept = self.random.random(len(tokens)) >= self.settings.token_dropout
        return tokens[torch.from_numpy(kept)] if kept.any() else tokens

    def _require_finite(self, what: str, *tensors: Tensor) -> None:
        # A sum is not finite if any of its terms is not, and is far quicker to test.
        if not all(tensor.detach().sum().isfinite() for tensor in tensors):
            raise TrainingError(
                f"Training stopped after {self.steps_done} steps, because {what} is not finite. "
                "Nothing of it was kept. Lower model.head_lr, model.bias_lr and model.input_lr."
            )
