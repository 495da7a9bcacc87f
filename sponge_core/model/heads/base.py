"""What every head is: Γ output subnetworks, each of which gives every category a distance."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn
from torch.nn import functional

from sponge_core.model.setting_groups import AllSettings

MARGIN = 0.9
FIRST_SCALE = 8.0


class Head(nn.Module, ABC):
    """Row `γ * categories + c` is category c's in the output subnetwork γ. The nearest row wins."""

    calibration: Tensor | None
    """The slope and shift of its logits, which training does not see."""

    def __init__(self, settings: AllSettings, categories: int, width: int) -> None:
        """`width` is that of ψ."""
        super().__init__()
        self.outputs, self._unit = settings.prototypes, settings.features == "whitened"
        self.lens = nn.Parameter(torch.eye(width)) if settings.lens else None
        self.register_buffer("calibration", torch.tensor([1.0, 0]) if settings.calibrate else None)
        # Without biases these two stay as they are, and make the logit minus the distance.
        learned = settings.biases
        self.bias = nn.Parameter(torch.full((categories,), 0.0 if learned else -MARGIN), learned)
        scale = FIRST_SCALE if learned and self._unit else 1.0
        self.scale = nn.Parameter(torch.tensor(scale), learned)

    @property
    @abstractmethod
    def matrices(self) -> list[nn.Parameter]:
        """Its tensors of `[rows, ...]`. Training moves only the rows that win."""

    @abstractmethod
    def start(self, rows: Tensor, vectors: Tensor) -> None:
        """Point each of `rows` at its unit vector `[rows, width]`: the mean ψ of its titles."""

    @abstractmethod
    def distance(self, psi: Tensor, rows: Tensor) -> Tensor:
        """`[subnetworks, rows]`, from ψ `[subnetworks, tokens, width]`."""

    def saliency(self, psi: Tensor, row: int) -> Tensor:
        """`[tokens]`: how much each speaks for `row`, from ψ `[tokens, width]`. None is below 0."""
        with torch.enable_grad():
            own = psi.detach().clone().requires_grad_()
            distance = self.distance(own[None], torch.tensor([row], device=psi.device))
            (gradient,) = torch.autograd.grad(distance.sum(), own)
        return (-gradient * psi).sum(dim=1).clamp(min=0)

    def voters(self, psi: Tensor, count: int) -> Tensor:
        """The categories that choose the input subnetwork: about `count` of them, or all."""
        return self.every_category

    @property
    def every_category(self) -> Tensor:
        return torch.arange(len(self.bias), device=self.bias.device)

    def rows(self, outputs: Tensor, categories: Tensor) -> Tensor:
        """The row of each of `categories` in its γ."""
        return outputs * len(self.bias) + categories

    def every_row(self, categories: Tensor) -> Tensor:
        """`[Γ, categories]`"""
        return self.rows(torch.arange(self.outputs, device=categories.device)[:, None], categories)

    def seen(self, psi: Tensor) -> Tensor:
        """ψ `[..., width]` through its lens. Every other method takes ψ as this gives it.

        A site fits the lens to its own language and style, and leaves the other heads as they were.
        """
        if self.lens is None:
            return psi
        return functional.normalize(psi @ self.lens, dim=-1) if self._unit else psi @ self.lens

    def calibrated(self, distance: Tensor) -> Tensor:
        """Logits, from each category's least distance. Both are `[..., categories]`."""
        found = logits(distance, self.bias, self.scale)
        return (
            found if self.calibration is None else self.calibration[0] * found + self.calibration[1]
        )

    def set_calibration(self, slope: float, shift: float) -> None:
        self.calibration = torch.tensor([slope, shift]).to(self.bias)

    def distances(self, psi: Tensor, categories: Tensor) -> Tensor:
        """`[subnetworks, Γ, categories]`, from ψ `[subnetworks, tokens, width]`."""
        rows = self.every_row(categories)
        return self.distance(psi, rows.flatten()).view(len(psi), *rows.shape)

    def forward(self, psi: Tensor, rows: Tensor) -> Tensor:
        """Logits `[rows]` through `rows` alone, from ψ `[tokens, width]`."""
        bias = self.bias.index_select(0, rows % len(self.bias))
        return logits(self.distance(psi[None], rows)[0], bias, self.scale)


def logits(distance: Tensor, bias: Tensor, scale: Tensor) -> Tensor:
    """b + s·(0.9 − distance)."""
    return bias + scale * (MARGIN - distance)
