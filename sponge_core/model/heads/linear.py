"""The head of the fine-tuning and adapter baselines."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional

from sponge_core.model.heads.base import MARGIN, Head
from sponge_core.setting_groups import AllSettings


class LinearHead(Head):
    """A linear layer on the mean of a note's token vectors."""

    def __init__(self, settings: AllSettings, categories: int, width: int) -> None:
        super().__init__(settings, categories, width)
        self.weight = nn.Parameter(torch.zeros(self.outputs * categories, width))

    @property
    def matrices(self) -> list[nn.Parameter]:
        """The weights of the linear layer."""
        return [self.weight]

    def start(self, rows: Tensor, vectors: Tensor) -> None:
        """Set the weights of `rows` to `vectors`."""
        self.weight[rows] = vectors

    def distance(self, psi: Tensor, rows: Tensor) -> Tensor:
        """Return 0.9 − w·v for the mean token v, so that the logit is bias + scale·w·v."""
        # The mean of unit vectors shrinks as a note grows.
        pooled = functional.normalize(psi.mean(dim=1), dim=-1) if self._unit else psi.mean(dim=1)
        return MARGIN - pooled @ self.weight.index_select(0, rows).T

    def saliency(self, psi: Tensor, row: int) -> Tensor:
        """Return each token's product with the weights of `row`, where it is positive."""
        return (psi @ self.weight[row]).clamp(min=0)

    def pool(self, psi: Tensor, rows: Tensor) -> Tensor:
        """Return `[1 + width]`: the number of a section's tokens, and their sum."""
        return functional.pad(psi, (1, 0), value=1).sum(dim=0)

    def distance_of_pools(self, pools: Iterable[Tensor], rows: Tensor) -> Tensor:
        """Return the distances of the mean token of all sections."""
        total = torch.stack([*pools]).sum(dim=0)
        return self.distance((total[1:] / total[0])[None, None], rows)[0]

    def saliency_of_sections(self, sections: Iterable[Tensor], row: int) -> Tensor:
        """Return the saliency of each section's tokens, which depends on no other section."""
        return torch.cat([self.saliency(psi, row) for psi in sections])
