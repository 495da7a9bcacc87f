"""A method from another package: a category is as likely as the token that fits it best."""

import torch
from torch import Tensor, nn

import sponge


class BestTokenHead(sponge.Head):
    """A head with one weight vector for each row, which it compares with every token."""

    def __init__(self, settings: sponge.ModelSettings, categories: int, width: int) -> None:
        super().__init__(settings, categories, width)
        self.sharpness = settings.options.get("sharpness", 20)
        self.weight = nn.Parameter(torch.zeros(self.outputs * categories, width))

    @property
    def matrices(self) -> list[nn.Parameter]:
        """The parameters that have a row for each category and output subnetwork."""
        return [self.weight]

    def start(self, rows: Tensor, vectors: Tensor) -> None:
        """Start `rows` at the mean token vectors of their categories' titles."""
        self.weight[rows] = vectors

    def distance(self, psi: Tensor, rows: Tensor) -> Tensor:
        """Return 1 minus a soft maximum of the tokens' fits, as `[subnetworks, rows]`."""
        fits = psi @ self.weight[rows].T
        return 1 - torch.logsumexp(self.sharpness * fits, dim=1) / self.sharpness


class BestToken(sponge.Method):
    """SPONGE's competing input subnetworks under a `BestTokenHead`."""

    def head(self) -> type[sponge.Head]:
        """Return the class of the method's heads."""
        return BestTokenHead
