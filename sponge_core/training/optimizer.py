"""The optimizer, which moves only the subnetworks that won, and its learning rates."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from sponge_core.model.heads.base import Head
from sponge_core.model.settings import ModelSettings
from sponge_core.model.subnetworks.base import BACKBONE_PREFIX


class LearningRates(NamedTuple):
    """The peak learning rate of each part of the model, and the steps until it is reached."""

    head: float
    bias: float
    lens: float
    inputs: float
    warmup_steps: int
    backbone: float = 0

    @classmethod
    def from_settings(cls, settings: ModelSettings, is_first: bool = True) -> Self:
        """Return a clinic's rates. Later ones are lower, to spare what earlier heads rest on."""
        head = settings.head_lr * (1 if is_first else settings.later_head_share)
        share = 1 if is_first else settings.later_input_share
        inputs, backbone = settings.input_lr * share, settings.backbone_lr * share
        warmup_steps = settings.warmup_steps
        return cls(head, settings.bias_lr, settings.lens_lr, inputs, warmup_steps, backbone)


class WinnerAdam:
    """Adam that moves only this step's winners, where momentum would move earlier winners too.

    A losing adapter or projection has no gradient, so AdamW skips it. A losing output subnetwork is
    a row of the head's matrices, so those go to SparseAdam with the winning rows alone.
    """

    def __init__(
        self, inputs: Mapping[str, nn.Parameter], head: Head, rates: LearningRates, steps: int
    ) -> None:
        self.matrices = head.matrices
        in_head = {"bias": rates.bias, "scale": rates.bias, "lens": rates.lens}
        by_rate: dict[float, list[nn.Parameter]] = {}
        for name, tensor in inputs.items():
            rate = rates.backbone if name.startswith(BACKBONE_PREFIX) else rates.inputs
            by_rate.setdefault(rate, []).append(tensor)
        for name, tensor in head.named_parameters():
            if all(tensor is not matrix for matrix in self.matrices):
                by_rate.setdefault(in_head.get(name, rates.head), []).append(tensor)
        groups = [{"params": tensors, "lr": rate} for rate, tensors in by_rate.items()]
        self.optimizers = [
            torch.optim.AdamW(groups, weight_decay=0),
            torch.optim.SparseAdam(self.matrices, lr=rates.head),
        ]
        factor = partial(rate_factor, warmup=rates.warmup_steps, steps=steps)
        self.schedules = [LambdaLR(optimizer, factor) for optimizer in self.optimizers]

    def step(self, rows: Tensor) -> None:
        """Apply and clear the gradients. `rows` are the head's rows that won for some note."""
        rows = rows.unique()
        for matrix in self.matrices:
            assert matrix.grad is not None
            gradient = matrix.grad[rows]
            matrix.grad = torch.sparse_coo_tensor(
                rows[None], gradient, matrix.shape, is_coalesced=True, check_invariants=True
            )
        for optimizer, schedule in zip(self.optimizers, self.schedules, strict=True):
            optimizer.step()
            optimizer.zero_grad(set_to_none=True)
            schedule.step()


def rate_factor(step: int, warmup: int, steps: int) -> float:
    """Return the share of the peak rate, which rises over `warmup` steps and then falls to 0."""
    return min((step + 1) / max(warmup, 1), (steps - step) / max(steps - warmup, 1), 1.0)
