"""Adam that moves winners only."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from sponge_core.model.heads.base import Head
from sponge_core.model.settings import ModelSettings
from sponge_core.model.subnetworks.base import BACKBONE


class LearningRates(NamedTuple):
    head: float
    bias: float
    lens: float
    inputs: float
    warmup_steps: int
    backbone: float = 0

    @classmethod
    def of(cls, own: ModelSettings, first: bool = True) -> "LearningRates":
        """A later site has more to keep, and above all the inputs under the earlier heads."""
        head = own.head_lr * (1 if first else own.later_head_share)
        share = 1 if first else own.later_input_share
        inputs, backbone = own.input_lr * share, own.backbone_lr * share
        return cls(head, own.bias_lr, own.lens_lr, inputs, own.warmup_steps, backbone)


class WinnerAdam:
    """Plain Adam's momentum would go on moving a subnetwork that won earlier and has now lost.

    A losing adapter or projection has no gradient, which AdamW skips. A losing γ is a row of a
    tensor, so those tensors go to SparseAdam with the winning rows alone.
    """

    def __init__(
        self, inputs: Mapping[str, nn.Parameter], head: Head, rates: LearningRates, steps: int
    ) -> None:
        self.matrices = head.matrices
        in_head = {"bias": rates.bias, "scale": rates.bias, "lens": rates.lens}
        by_rate: dict[float, list[nn.Parameter]] = {}
        for name, tensor in inputs.items():
            rate = rates.backbone if name.startswith(BACKBONE) else rates.inputs
            by_rate.setdefault(rate, []).append(tensor)
        for name, tensor in head.named_parameters():
            if all(tensor is not matrix for matrix in self.matrices):
                by_rate.setdefault(in_head.get(name, rates.head), []).append(tensor)
        groups = [{"params": tensors, "lr": rate} for rate, tensors in by_rate.items()]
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
