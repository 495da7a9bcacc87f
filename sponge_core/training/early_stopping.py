"""Stopping early, and going back to the epoch that did best on dev."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor


class EarlyStop:
    def __init__(
        self, tensors: Sequence[Tensor], quality: Callable[[], float | None], patience: int
    ) -> None:
        self._tensors, self._quality, self._patience = tensors, quality, patience
        self._best: tuple[float, list[Tensor]] | None = None
        self._waited = 0

    def is_due(self) -> bool:
        """Ask after each epoch. It never is while dev cannot be scored."""
        if (quality := self._quality()) is None:
            return False
        if self._best is None or quality > self._best[0]:
            self._best = quality, [tensor.detach().clone() for tensor in self._tensors]
            self._waited = 0
        else:
            self._waited += 1
        return self._waited >= self._patience

    @torch.no_grad()
    def restore(self) -> None:
        if self._best:
            for tensor, best in zip(self._tensors, self._best[1], strict=True):
                tensor.copy_(best)
