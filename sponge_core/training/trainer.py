"""One training step: choose each note's winner, then go backward through it alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from sponge_core.backbone.encoder import Encoding
from sponge_core.errors import TrainingError
from sponge_core.model.heads.base import Head, logits
from sponge_core.model.routing import draw_outputs, draw_subnetwork, voting_tokens
from sponge_core.model.sponge import Sponge
from sponge_core.training.optimizer import LearningRates, WinnerAdam


class Example(NamedTuple):
    encoding: Encoding
    targets: NDArray[np.bool_]
    """`[categories]`"""
    weight: float
    """Its share of the step's loss."""
    ignored: NDArray[np.bool_] | None = None
    """`[categories]`: those that its loss leaves out."""


class StepResult(NamedTuple):
    loss: float
    """Summed over categories, before the example's weight."""
    subnetwork: int
    rows: Tensor
    """Of the head: the winning one of each category that was trained."""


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
        rates: LearningRates | None = None,
        proximal: float = 0,
    ) -> None:
        """`proximal` is FedProx's μ: the loss gains μ/2 times the squared way from the start."""
        self.fixed_biases = (
            None if fixed_biases is None else torch.from_numpy(fixed_biases).to(head.bias.device)
        )
        self.model = model
        self.head = head
        self.random = random
        self.done = 0
        self._tensors = model.trained_tensors(head)
        pulled = self._tensors if proximal else []
        self._proximal, self._anchors = proximal, [(one, one.detach().clone()) for one in pulled]
        self.exploring_steps = model.settings.exploration * steps if exploring else 0
        rates = rates or LearningRates.of(model.settings)
        self.optimizer = WinnerAdam(model.inputs.tensors(), head, rates, steps)

    @property
    def exploration_rate(self) -> float:
        """The share of its rivals that a winner is drawn from. It falls evenly to 0."""
        return max(0, 1 - self.done / self.exploring_steps) if self.exploring_steps else 0

    def step(self, batch: Sequence[Example]) -> list[StepResult]:
        lessons = [self.backward(example) for example in batch]
        for tensor, start in self._anchors:
            if tensor.grad is not None:
                tensor.grad.add_(tensor.detach() - start, alpha=self._proximal)
        if self.fixed_biases is not None and self.head.bias.grad is not None:
            # Adam leaves a value as it is while its gradient has always been zero.
            self.head.bias.grad.masked_fill_(self.fixed_biases, 0)
        self.optimizer.step(torch.cat([one.rows for one in lessons]))
        self.done += 1
        self._require_finite("a weight", *self._tensors)
        return lessons

    def backward(self, example: Example) -> StepResult:
        """Add one example's gradients."""
        inputs, encoding, head = self.model.inputs, example.encoding, self.head
        tokens = self._kept_tokens(encoding)
        subnetwork = self._drawn(encoding, tokens) if len(inputs) > 1 else 0
        psi = head.seen(inputs.one(encoding, tokens, subnetwork))
        with torch.no_grad():
            distances = head.distances(psi[None], head.every_category)[0]
            taught = self._taught(example, logits(distances.amin(dim=0), head.bias, head.scale))
        rows = head.rows(
            draw_outputs(distances, self.exploration_rate, self.random)[taught], taught
        )
        targets = torch.from_numpy(example.targets).to(psi)[taught]
        loss = functional.binary_cross_entropy_with_logits(
            head(psi, rows), targets, reduction="sum"
        )
        self._require_finite("the loss", loss)
        (example.weight * loss).backward()
        return StepResult(loss.item(), subnetwork, rows)

    @torch.no_grad()
    def _drawn(self, encoding: Encoding, tokens: Tensor) -> int:
        head, voters = self.head, self.model.settings.voters
        sample = head.seen(self.model.inputs.every(encoding, voting_tokens(tokens, voters)))
        votes = head.distances(sample, head.voters(sample, voters))
        return draw_subnetwork(votes, self.exploration_rate, self.random)

    def _taught(self, example: Example, found: Tensor) -> Tensor:
        """Its own categories, and those that it is likeliest to be mistaken for.

        The rest would add little to the gradient, and most of the time.
        """
        counted = np.ones_like(example.targets) if example.ignored is None else ~example.ignored
        likeliest = found.argsort(descending=True, stable=True).cpu().numpy()
        taught = example.targets & counted
        taught[likeliest[counted[likeliest]][: self.model.settings.shortlist or None]] = True
        return torch.from_numpy(np.flatnonzero(taught)).to(found.device)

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
