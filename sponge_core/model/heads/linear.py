"""The baselines' head: a linear layer on the mean of a note's tokens."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from sponge_core.model.heads.base import MARGIN, Head
from sponge_core.model.setting_groups import AllSettings


class LinearHead(Head):
    def __init__(self, settings: AllSettings, categories: int, width: int) -> None:
        super().__init__(settings, categories, width)
        self.weight = nn.Parameter(torch.zeros(self.outputs * categories, width))

    @property
    def matrices(self) -> list[nn.Parameter]:
        return [self.weight]

    def start(self, rows: Tensor, vectors: Tensor) -> None:
        self.weight[rows] = vectors

    def distance(self, psi: Tensor, rows: Tensor) -> Tensor:
        """Such that the logit is b + s·w·v."""
        # The mean of unit vectors shrinks as a note grows.
        pooled = functional.normalize(psi.mean(dim=1), dim=-1) if self._unit else psi.mean(dim=1)
        return MARGIN - pooled @ self.weight.index_select(0, rows).T

    def saliency(self, psi: Tensor, row: int) -> Tensor:
        return (psi @ self.weight[row]).clamp(min=0)
