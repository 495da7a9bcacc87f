"""A frozen PCA that takes three layers' features to a few even dimensions."""

from collections.abc import Iterable
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

# A small label space has too few tokens to span every dimension; noise there must not be blown up.
_VARIANCE_FLOOR = 0.1


def layer_normed(*layers: Tensor) -> Tensor:
    """`[..., layers * hidden]`: each `[..., hidden]` layer normed, and all side by side."""
    return torch.cat([functional.layer_norm(layer, layer.shape[-1:]) for layer in layers], dim=-1)


class Whitening(nn.Module):
    """`features @ matrix + offset`, in two shares that add up, so that the lower can be cached."""

    matrix: Tensor
    offset: Tensor

    def __init__(self, hidden: int, dimensions: int) -> None:
        super().__init__()
        self.hidden = hidden
        self.register_buffer("matrix", torch.zeros(3 * hidden, dimensions))
        self.register_buffer("offset", torch.zeros(dimensions))

    @classmethod
    def fit(cls, batches: Iterable[Tensor], hidden: int, dimensions: int) -> Self:
        """Fit on batches of `[tokens, 3 * hidden]` features."""
        count, total = 0, torch.zeros(3 * hidden, dtype=torch.float64)
        products = torch.zeros(3 * hidden, 3 * hidden, dtype=torch.float64)
        for batch in batches:
            count += len(batch)
            total += batch.sum(dim=0).cpu()
            products += (batch.T @ batch).cpu()
        mean = total / count
        variances, axes = torch.linalg.eigh(products / count - torch.outer(mean, mean))
        variances = variances.clamp(min=_VARIANCE_FLOOR * variances.mean().item())
        matrix = (axes / variances.sqrt())[:, -dimensions:]
        whitening = cls(hidden, dimensions)
        whitening.load_state_dict({"matrix": matrix, "offset": -mean @ matrix})
        return whitening

    def lower(self, embeddings: Tensor, middle: Tensor) -> Tensor:
        """`[tokens, dimensions]` from the two frozen `[tokens, hidden]` layers."""
        return layer_normed(embeddings, middle) @ self.matrix[: -self.hidden] + self.offset

    def upper(self, top: Tensor) -> Tensor:
        """`[tokens, dimensions]` from the top layer, `[tokens, hidden]`."""
        return functional.layer_norm(top, (self.hidden,)) @ self.matrix[-self.hidden :]
