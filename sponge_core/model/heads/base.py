"""The base class of heads, which methods from other packages subclass too."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional

from sponge_core.setting_groups import AllSettings

MARGIN = 0.9  # The distance at which a logit equals its bias.
_INITIAL_SCALE = 8.0


class Head(nn.Module, ABC):
    """A clinic's classifier: Γ output subnetworks, each of which gives every category a distance.

    Row `γ * categories + c` of its matrices belongs to category c in the output subnetwork γ. A
    category's nearest row wins. ψ stands for a note's token vectors, each of `width` numbers.
    """

    calibration: Tensor | None
    """The slope and shift of the logits, which training does not see."""

    def __init__(self, settings: AllSettings, categories: int, width: int) -> None:
        super().__init__()
        self.outputs = settings.prototypes
        self._unit = settings.features == "whitened"  # Whether token vectors have length 1.
        self.lens = nn.Parameter(torch.eye(width)) if settings.lens else None
        self.register_buffer("calibration", torch.tensor([1.0, 0]) if settings.calibrate else None)
        # Without biases these two stay as they are, and make the logit minus the distance.
        learned = settings.biases
        self.bias = nn.Parameter(torch.full((categories,), 0.0 if learned else -MARGIN), learned)
        scale = _INITIAL_SCALE if learned and self._unit else 1.0
        self.scale = nn.Parameter(torch.tensor(scale), learned)

    @property
    @abstractmethod
    def matrices(self) -> list[nn.Parameter]:
        """The parameters of shape `[rows, ...]`, in which training moves only the rows that win."""

    @abstractmethod
    def start(self, rows: Tensor, vectors: Tensor) -> None:
        """Point each of `rows` at its unit vector `[rows, width]`: the mean ψ of its titles."""

    @abstractmethod
    def distance(self, psi: Tensor, rows: Tensor) -> Tensor:
        """Return the distances `[subnetworks, rows]` of ψ `[subnetworks, tokens, width]`."""

    def saliency(self, psi: Tensor, row: int) -> Tensor:
        """Return how much each token of ψ `[tokens, width]` speaks for `row`, from 0 upwards."""
        with torch.enable_grad():
            vectors = psi.detach().clone().requires_grad_()
            distance = self.distance(vectors[None], torch.tensor([row], device=psi.device))
            (gradient,) = torch.autograd.grad(distance.sum(), vectors)
        return (-gradient * psi).sum(dim=1).clamp(min=0)

    def pool(self, psi: Tensor, rows: Tensor) -> Tensor:
        """Return what `distance_of_pools` needs of one section of a long note: by default all ψ."""
        return psi

    def distance_of_pools(self, pools: Iterable[Tensor], rows: Tensor) -> Tensor:
        """Return a long note's distances `[rows]`, from the `pool` of each of its sections."""
        return self.distance(torch.cat([*pools])[None], rows)[0]

    def saliency_of_sections(self, sections: Iterable[Tensor], row: int) -> Tensor:
        """Return the `saliency` of a long note's tokens, from each section's ψ."""
        return self.saliency(torch.cat([*sections]), row)

    def voters(self, psi: Tensor, count: int) -> Tensor:
        """Return the categories that vote for the input subnetwork: about `count`, or all."""
        return self.every_category

    @property
    def every_category(self) -> Tensor:
        """The indices of all categories, on the head's device."""
        return torch.arange(len(self.bias), device=self.bias.device)

    def rows(self, outputs: Tensor, categories: Tensor) -> Tensor:
        """Return the row of each of `categories` in its output subnetwork, given in `outputs`."""
        return outputs * len(self.bias) + categories

    def every_row(self, categories: Tensor) -> Tensor:
        """Return the rows `[Γ, categories]` of `categories` in all output subnetworks."""
        return self.rows(torch.arange(self.outputs, device=categories.device)[:, None], categories)

    def apply_lens(self, psi: Tensor) -> Tensor:
        """Return ψ `[..., width]` times the lens, a square matrix. Other methods take this ψ.

        A clinic fits the lens to its own language and style, without moving the other heads.
        """
        if self.lens is None:
            return psi
        return functional.normalize(psi @ self.lens, dim=-1) if self._unit else psi @ self.lens

    def calibrated(self, distance: Tensor) -> Tensor:
        """Return calibrated logits from each category's least distance `[..., categories]`."""
        logits = to_logits(distance, self.bias, self.scale)
        if self.calibration is None:
            return logits
        return self.calibration[0] * logits + self.calibration[1]

    def set_calibration(self, slope: float, shift: float) -> None:
        """Set the slope and the shift that `calibrated` applies to logits."""
        self.calibration = torch.tensor([slope, shift]).to(self.bias)

    def distances(self, psi: Tensor, categories: Tensor) -> Tensor:
        """Return distances `[subnetworks, Γ, categories]` of ψ `[subnetworks, tokens, width]`."""
        rows = self.every_row(categories)
        return self.distance(psi, rows.flatten()).view(len(psi), *rows.shape)

    def forward(self, psi: Tensor, rows: Tensor) -> Tensor:
        """Return the uncalibrated logits of `rows` alone, from ψ `[tokens, width]`."""
        return self.logits(self.distance(psi[None], rows)[0], rows)

    def logits(self, distance: Tensor, rows: Tensor) -> Tensor:
        """Return the uncalibrated logits of `rows`, from their distances."""
        return to_logits(distance, self.bias.index_select(0, rows % len(self.bias)), self.scale)


def to_logits(distance: Tensor, bias: Tensor, scale: Tensor) -> Tensor:
    """Return bias + scale·(0.9 − distance), so that a nearer prototype gives a higher logit."""
    return bias + scale * (MARGIN - distance)
