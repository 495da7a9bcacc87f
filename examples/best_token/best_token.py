"""A method from another package: a category is as likely as the token that fits it best."""

import torch
from torch import Tensor, nn

import sponge


class BestTokenHead(sponge.Head):
    def __init__(self, settings: sponge.ModelSettings, categories: int, width: int) -> None:
        super().__init__(settings, categories, width)
        self.sharpness = settings.options.get("sharpness", 20)
        self.weight = nn.Parameter(torch.zeros(self.outputs * categories, width))

    @property
    def matrices(self) -> list[nn.Parameter]:
        return [self.weight]

    def start(self, rows: Tensor, vectors: Tensor) -> None:
        self.weight[rows] = vectors

    def distance(self, psi: Tensor, rows: Tensor) -> Tensor:
        fits = psi @ self.weight[rows].T
        return 1 - torch.logsumexp(self.sharpness * fits, dim=1) / self.sharpness


class BestToken(sponge.Method):
    def head(self) -> type[sponge.Head]:
        return BestTokenHead
