"""The optimizer, which moves only the subnetworks that won, and its learning rate schedule."""

from collections.abc import Mapping
from functools import partial

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from sponge_core.model.heads.base import Head
from sponge_core.model.settings import ModelSettings
from sponge_core.model.subnetworks import BACKBONE_PREFIX


class WinnerAdam:
    """Adam that moves only this step's winners, where momentum would move earlier winners too.

    A losing adapter or projection has no gradient, so AdamW skips it. A losing output subnetwork is
    a row of the head's matrices, so those go to SparseAdam with the winning rows alone.
    """

    def __init__(
        self, inputs: Mapping[str, nn.Parameter], head: Head, settings: ModelSettings, steps: int
    ) -> None:
        self.matrices = head.matrices
        in_head = {"bias": settings.bias_lr, "scale": settings.bias_lr, "lens": settings.lens_lr}
        by_rate: dict[float, list[nn.Parameter]] = {}
        for name, tensor in inputs.items():
            rate = settings.backbone_lr if name.startswith(BACKBONE_PREFIX) else settings.input_lr
            by_rate.setdefault(rate, []).append(tensor)
        for name, tensor in head.named_parameters():
            if all(tensor is not matrix for matrix in self.matrices):
                by_rate.setdefault(in_head.get(name, settings.head_lr), []).append(tensor)
        groups = [{"params": tensors, "lr": rate} for rate, tensors in by_rate.items()]
        self.optimizers = [
            torch.optim.AdamW(groups, weight_decay=0),
            torch.optim.SparseAdam(self.matrices, lr=settings.head_lr),
        ]
        factor = partial(rate_factor, warmup=settings.warmup_steps, steps=steps)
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
