"""A method from another package, written for commit ba9e523 as `docs/methods.md` said."""

from typing import ClassVar

import torch
from torch import nn

import deploy


class TokenHead(deploy.Head):
    def __init__(self, settings, categories, width):
        super().__init__(settings, categories, width)
        assert isinstance(settings, deploy.ModelSettings)
        assert (settings.prototypes, settings.epochs) == (1, 1)
        self.sharpness = settings.options["sharpness"]
        self.weight = nn.Parameter(torch.zeros(self.outputs * categories, width))

    @property
    def matrices(self):
        return [self.weight]

    def start(self, rows, vectors):
        self.weight[rows] = vectors

    def distance(self, psi, rows):
        fits = psi @ self.weight[rows].T
        return 1 - torch.logsumexp(self.sharpness * fits, dim=1) / self.sharpness

    def saliency(self, psi, row):
        return super().saliency(psi, row) + 1


class Token(deploy.Method):
    fixed: ClassVar = {"prototypes": 1}
    defaults: ClassVar = {"default": {"epochs": 1}}
    can_be_averaged = False

    def head(self):
        return TokenHead
