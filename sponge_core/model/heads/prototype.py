"""The head that scores by the distance to prototypes, in SPONGE and in the baseline S-Proto."""

from collections.abc import Iterable
from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn import functional

from sponge_core.model.heads.base import Head
from sponge_core.setting_groups import AllSettings

_PROTOTYPE_LENGTH = 0.6  # At the start. A mean of unit vectors is shorter than 1.


class PrototypeHead(Head):
    """A head with a *row* for each output of each category: attention vector W and prototype u."""

    def __init__(self, settings: AllSettings, categories: int, width: int) -> None:
        super().__init__(settings, categories, width)
        self.sharpness = settings.sharpness
        self.attention = nn.Parameter(torch.zeros(self.outputs * categories, width))
        self.prototypes = nn.Parameter(torch.zeros(self.outputs * categories, width))

    @property
    def matrices(self) -> list[nn.Parameter]:
        """The attention vectors and the prototypes."""
        return [self.attention, self.prototypes]

    def start(self, rows: Tensor, vectors: Tensor) -> None:
        """Point the attention vectors and the prototypes of `rows` at `vectors`."""
        self.attention[rows], self.prototypes[rows] = vectors, _PROTOTYPE_LENGTH * vectors

    def distance(self, psi: Tensor, rows: Tensor) -> Tensor:
        """Return ‖u − v‖ for each row, where v = Σ softmax(sharpness·ψW)·ψ over the tokens."""
        attention, prototypes = (matrix.index_select(0, rows) for matrix in self.matrices)
        attended = functional.scaled_dot_product_attention(
            attention.expand(1, len(psi), -1, -1), psi[None], psi[None], scale=self.sharpness
        )
        distances: Tensor = torch.linalg.vector_norm(attended[0] - prototypes, dim=-1)
        return distances

    def saliency(self, psi: Tensor, row: int) -> Tensor:
        """Return the attention that `row` pays to each token."""
        return torch.softmax(self.sharpness * (psi @ self.attention[row]), dim=0)

    def pool(self, psi: Tensor, rows: Tensor) -> Tensor:
        """Return `[rows, 1 + width]`: the log of the sum of a section's attention, and its v."""
        fit = self.sharpness * self.attention.index_select(0, rows) @ psi.T
        return torch.cat([fit.logsumexp(dim=1, keepdim=True), fit.softmax(dim=1) @ psi], dim=1)

    def distance_of_pools(self, pools: Iterable[Tensor], rows: Tensor) -> Tensor:
        """Return ‖u − v‖, where v is the sections' mean, weighted by their sums of attention."""
        offsets = reduce(_join_pools, pools)[:, 1:] - self.prototypes.index_select(0, rows)
        distances: Tensor = torch.linalg.vector_norm(offsets, dim=-1)
        return distances

    def saliency_of_sections(self, sections: Iterable[Tensor], row: int) -> Tensor:
        """Return the attention that `row` pays to each token of all sections."""
        fit = torch.cat([psi @ self.attention[row] for psi in sections])
        return torch.softmax(self.sharpness * fit, dim=0)

    def voters(self, psi: Tensor, count: int) -> Tensor:
        """Return the `count` categories whose attention fits some token best, or all for 0."""
        if not count:
            return self.every_category
        fit = self.attention @ psi.mean(dim=0).T  # `[rows, tokens]`, averaged over subnetworks.
        best = fit.amax(dim=1).view(self.outputs, -1).amax(dim=0)
        return best.argsort(descending=True, stable=True)[:count]


def _join_pools(first: Tensor, second: Tensor) -> Tensor:
    share = torch.sigmoid(second[:, :1] - first[:, :1])
    total = torch.logaddexp(first[:, :1], second[:, :1])
    return torch.cat([total, first[:, 1:].lerp(second[:, 1:], share)], dim=1)
