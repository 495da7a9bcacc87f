"""Adam that moves winners only."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from sponge_core.model.head import Head
from sponge_core.settings import ModelSettings


class Rates(NamedTuple):
    head: float
    bias: float
    lens: float
    inputs: float
    warmup_steps: int

    @classmethod
    def of(cls, own: ModelSettings, first: bool = True) -> "Rates":
        """A later site has more to keep, and above all the inputs under the earlier heads."""
        head = own.head_lr * (1 if first else own.later_head_share)
        inputs = own.input_lr * (1 if first else own.later_input_share)
        return cls(head, own.bias_lr, own.lens_lr, inputs, own.warmup_steps)


class WinnerAdam:
    """Plain Adam's momentum would go on moving a subnetwork that won earlier and has now lost.

    A losing adapter or projection has no gradient, which AdamW skips. A losing γ is a row of a
    tensor, so those tensors go to SparseAdam with the winning rows alone.
    """

    def __init__(
        self, inputs: Iterable[nn.Parameter], head: Head, rates: Rates, steps: int
    ) -> None:
        self.matrices = [head.attention, head.prototypes]
        groups = [
            {"params": list(inputs), "lr": rates.inputs},
            {"params": [head.bias, head.scale], "lr": rates.bias},
            {"params": [] if head.lens is None else [head.lens], "lr": rates.lens},
        ]
        self.optimizers = [
            torch.optim.AdamW(groups, weight_decay=0),
            torch.optim.SparseAdam(self.matrices, lr=rates.head),
        ]
        self.schedules = [
            torch.optim.lr_scheduler.LambdaLR(
                optimizer, lambda step: rate_factor(step, rates.warmup_steps, steps)
            )
            for optimizer in self.optimizers
        ]

    def step(self, rows: Tensor) -> None:
        """Apply and clear the gradients. `rows` are the head's rows that won for some note."""
        rows = rows.unique()
        for matrix in self.matrices:
            assert matrix.grad is not None
            matrix.grad = torch.sparse_coo_tensor(
                rows[None],
                matrix.grad[rows],
                matrix.shape,
                is_coalesced=True,
                check_invariants=True,
            )
        for optimizer, schedule in zip(self.optimizers, self.schedules, strict=True):
            optimizer.step()
            optimizer.zero_grad(set_to_none=True)
            schedule.step()


def rate_factor(step: int, warmup: int, steps: int) -> float:
    """Rises to 1 over `warmup` steps, and falls evenly to 0 after the last of `steps`."""
    return min((step + 1) / max(warmup, 1), (steps - step) / max(steps - warmup, 1), 1.0)
