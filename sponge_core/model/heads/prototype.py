"""The head of SPONGE and S-Proto: an attention vector W and a prototype u in each row."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from sponge_core.model.heads.base import Head
from sponge_core.model.setting_groups import AllSettings

_PROTOTYPE_LENGTH = 0.6


class PrototypeHead(Head):
    def __init__(self, settings: AllSettings, categories: int, width: int) -> None:
        super().__init__(settings, categories, width)
        self.sharpness = settings.sharpness
        self.attention = nn.Parameter(torch.zeros(self.outputs * categories, width))
        self.prototypes = nn.Parameter(torch.zeros(self.outputs * categories, width))

    @property
    def matrices(self) -> list[nn.Parameter]:
        return [self.attention, self.prototypes]

    def start(self, rows: Tensor, vectors: Tensor) -> None:
        self.attention[rows], self.prototypes[rows] = vectors, _PROTOTYPE_LENGTH * vectors

    def distance(self, psi: Tensor, rows: Tensor) -> Tensor:
        """‖u − v‖, where v is each row's attention-weighted mean of ψ."""
        attention, prototypes = (m.index_select(0, rows) for m in self.matrices)
        attended = functional.scaled_dot_product_attention(
            attention.expand(1, len(psi), -1, -1), psi[None], psi[None], scale=self.sharpness
        )
        result: Tensor = torch.linalg.vector_norm(attended[0] - prototypes, dim=-1)
        return result

    def saliency(self, psi: Tensor, row: int) -> Tensor:
        return torch.softmax(self.sharpness * (psi @ self.attention[row]), dim=0)

    def voters(self, psi: Tensor, count: int) -> Tensor:
        """The `count` categories whose attention some token of ψ meets best. With 0, all."""
        if not count:
            return self.every_category
        best = (self.attention @ psi.mean(dim=0).T).amax(dim=1).view(-1, len(self.bias)).amax(dim=0)
        return best.argsort(descending=True, stable=True)[:count]
