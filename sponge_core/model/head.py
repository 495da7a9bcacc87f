"""A head: Γ output subnetworks, each with an attention vector and a prototype for each category."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from sponge_core.settings import ModelSettings

MARGIN = 0.9
FIRST_SCALE = 8.0


class Head(nn.Module):
    """Row `γ * categories + c` of `attention` (W) and `prototypes` (u) is category c's in γ."""

    calibration: Tensor | None
    """The slope and shift of its logits, which training does not see."""

    def __init__(self, settings: ModelSettings, categories: int) -> None:
        super().__init__()
        prototypes, dimensions = settings.prototypes, settings.dimensions
        self.sharpness = settings.sharpness
        self.lens = nn.Parameter(torch.eye(dimensions)) if settings.lens else None
        self.register_buffer("calibration", torch.tensor([1.0, 0]) if settings.calibrate else None)
        self.attention = nn.Parameter(torch.zeros(prototypes * categories, dimensions))
        self.prototypes = nn.Parameter(torch.zeros(prototypes * categories, dimensions))
        self.bias = nn.Parameter(torch.zeros(categories))
        self.scale = nn.Parameter(torch.tensor(FIRST_SCALE))

    @property
    def every_category(self) -> Tensor:
        return torch.arange(len(self.bias), device=self.bias.device)

    def rows(self, outputs: Tensor, categories: Tensor) -> Tensor:
        """The row of each of `categories` in its γ."""
        return outputs * len(self.bias) + categories

    def seen(self, psi: Tensor) -> Tensor:
        """ψ `[..., dimensions]` through its lens. Every other method takes ψ as this gives it.

        A site fits the lens to its own language and style, and leaves the other heads as they were.
        """
        return psi if self.lens is None else functional.normalize(psi @ self.lens, dim=-1)

    def calibrated(self, distance: Tensor) -> Tensor:
        """Logits, from each category's least distance. Both are `[categories]`."""
        found = logits(distance, self.bias, self.scale)
        return (
            found if self.calibration is None else self.calibration[0] * found + self.calibration[1]
        )

    def set_calibration(self, slope: float, shift: float) -> None:
        self.calibration = torch.tensor([slope, shift]).to(self.bias)

    def voters(self, psi: Tensor, count: int) -> Tensor:
        """The `count` categories whose attention some token of ψ meets best. With 0, all."""
        if not count:
            return self.every_category
        best = (self.attention @ psi.mean(dim=0).T).amax(dim=1).view(-1, len(self.bias)).amax(dim=0)
        return best.argsort(descending=True, stable=True)[:count]

    def distances(self, psi: Tensor, categories: Tensor) -> Tensor:
        """`[subnetworks, Γ, categories]`, from ψ `[subnetworks, tokens, dimensions]`."""
        outputs = torch.arange(len(self.attention) // len(self.bias), device=psi.device)
        rows = self.rows(outputs[:, None], categories)
        return self._distances(psi, rows.flatten()).view(len(psi), *rows.shape)

    def forward(self, psi: Tensor, rows: Tensor) -> Tensor:
        """Logits `[rows]` through `rows` alone, from ψ `[tokens, dimensions]`."""
        bias = self.bias.index_select(0, rows % len(self.bias))
        return logits(self._distances(psi[None], rows)[0], bias, self.scale)

    def _distances(self, psi: Tensor, rows: Tensor) -> Tensor:
        """‖u − v‖ `[subnetworks, rows]`, where v is each row's attention-weighted mean of ψ."""
        attention, prototypes = (m.index_select(0, rows) for m in (self.attention, self.prototypes))
        attended = functional.scaled_dot_product_attention(
            attention.expand(1, len(psi), -1, -1), psi[None], psi[None], scale=self.sharpness
        )
        result: Tensor = torch.linalg.vector_norm(attended[0] - prototypes, dim=-1)
        return result


def logits(distance: Tensor, bias: Tensor, scale: Tensor) -> Tensor:
    """b + s·(0.9 − ‖u − v‖)."""
    return bias + scale * (MARGIN - distance)
