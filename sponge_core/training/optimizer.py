"""Adam that moves winners only."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from sponge_core.model.head import Head
from sponge_core.settings import ModelSettings


class WinnerAdam:
    """Plain Adam's momentum would go on moving a subnetwork that won earlier and has now lost.

    A losing adapter or projection has no gradient, which AdamW skips. A losing γ is a row of a
    tensor, so those tensors go to SparseAdam with the winning rows alone.
    """

    def __init__(
        self, inputs: Iterable[nn.Parameter], head: Head, settings: ModelSettings, steps: int
    ) -> None:
        self.matrices = [head.attention, head.prototypes]
        groups = [
            {"params": list(inputs), "lr": settings.input_lr},
            {"params": [head.bias, head.scale], "lr": settings.bias_lr},
        ]
        self.optimizers = [
            torch.optim.AdamW(groups, weight_decay=0),
            torch.optim.SparseAdam(self.matrices, lr=settings.head_lr),
        ]
        self.schedules = [
            torch.optim.lr_scheduler.LambdaLR(
                optimizer, lambda step: rate_factor(step, settings.warmup_steps, steps)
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
