"""A head: Γ output subnetworks, each with an attention vector and a prototype for each category."""

import torch
from torch import Tensor, nn
from torch.nn import functional

ATTENTION_SHARPNESS = 12.0
MARGIN = 0.9
FIRST_SCALE = 8.0


def distances(psi: Tensor, attention: Tensor, prototypes: Tensor) -> Tensor:
    """‖u − v‖ `[subnetworks, rows]`, where v is each row's attention-weighted mean of ψ.

    `psi` is `[subnetworks, tokens, dimensions]`; the others are `[rows, dimensions]`.
    """
    queries = attention.expand(1, len(psi), -1, -1)
    attended = functional.scaled_dot_product_attention(
        queries, psi[None], psi[None], scale=ATTENTION_SHARPNESS
    )
    result: Tensor = torch.linalg.vector_norm(attended[0] - prototypes, dim=-1)
    return result


def logits(distance: Tensor, bias: Tensor, scale: Tensor) -> Tensor:
    """b + s·(0.9 − ‖u − v‖)."""
    return bias + scale * (MARGIN - distance)


class Head(nn.Module):
    """Row `γ * categories + c` of `attention` (W) and `prototypes` (u) is category c's in γ."""

    def __init__(self, prototypes: int, categories: int, dimensions: int) -> None:
        super().__init__()
        self.attention = nn.Parameter(torch.zeros(prototypes * categories, dimensions))
        self.prototypes = nn.Parameter(torch.zeros(prototypes * categories, dimensions))
        self.bias = nn.Parameter(torch.zeros(categories))
        self.scale = nn.Parameter(torch.tensor(FIRST_SCALE))

    def distances(self, psi: Tensor) -> Tensor:
        """`[subnetworks, Γ, categories]`, from ψ `[subnetworks, tokens, dimensions]`."""
        return distances(psi, self.attention, self.prototypes).reshape(len(psi), -1, len(self.bias))

    def rows(self, winners: Tensor) -> Tensor:
        """`[categories]`: the row of each category's winning γ."""
        return winners * len(self.bias) + torch.arange(len(self.bias), device=winners.device)

    def forward(self, psi: Tensor, rows: Tensor) -> Tensor:
        """Logits `[categories]` through `rows` alone, from ψ `[tokens, dimensions]`."""
        attention, prototypes = (m.index_select(0, rows) for m in (self.attention, self.prototypes))
        return logits(distances(psi[None], attention, prototypes)[0], self.bias, self.scale)
