"""The input subnetworks: T ways through the backbone, each followed by one of P projections."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn
from torch.nn import functional

from sponge_core.backbone.encoder import Encoder, Encoding, FrozenEncoder
from sponge_core.backbone.frozen_layers import FrozenLayers
from sponge_core.backbone.loading import Backbone
from sponge_core.backbone.whitening import Whitening
from sponge_core.model.settings import ModelSettings

BACKBONE = "backbone."
"""How the names of the backbone's own weights start."""

_ADAPTER_NOISE = 0.02
_PROJECTION_NOISE = 0.01


def adapter_name(adapter: int) -> str:
    return f"t{adapter}"


class InputSubnetworks(ABC):
    """Turns an encoding into token vectors ψ. Subnetwork `t * P + p` is the pair (t, p)."""

    encoder: Encoder

    def __init__(self, backbone: Backbone, whitening: Whitening, settings: ModelSettings) -> None:
        self.device = backbone.device
        self.whitening = whitening
        self.whitened = settings.features == "whitened"
        self.adapters = settings.adapters
        taken = settings.dimensions if self.whitened else backbone.hidden
        self.width = settings.dimensions if settings.projections else taken
        self.projections = [
            nn.Parameter(torch.eye(taken, self.width, device=self.device))
            for _ in range(settings.projections)
        ]

    def __len__(self) -> int:
        return (self.adapters or 1) * (len(self.projections) or 1)

    def tensors(self) -> dict[str, nn.Parameter]:
        """Every trained tensor. No two subnetworks' own weights share one."""
        return {f"projection.{p}": matrix for p, matrix in enumerate(self.projections)}

    @torch.no_grad()
    def seed_apart(self, seed: int) -> None:
        """Start each near the identity, but apart: equal ones tie, and the first would win."""
        generator = torch.Generator().manual_seed(seed)
        for name, tensor in self.tensors().items():
            if name.startswith(BACKBONE):
                continue
            noise = torch.randn(tensor.shape, generator=generator)
            if not name.startswith("projection"):
                tensor.copy_(noise * (0 if name.endswith("bias") else _ADAPTER_NOISE))
            elif self.whitened:
                tensor.copy_(torch.eye(len(tensor)) + _PROJECTION_NOISE * noise)
            else:
                tensor.copy_(noise * (3 * len(tensor)) ** -0.5)

    def one(self, encoding: Encoding, tokens: Tensor, subnetwork: int) -> Tensor:
        """ψ `[tokens, width]` of one subnetwork, at the positions `tokens`."""
        adapter, projection = divmod(subnetwork, len(self.projections) or 1)
        features = self._features(encoding, tokens, adapter)
        return self._unit(features @ self.projections[projection] if self.projections else features)

    def every(self, encoding: Encoding, tokens: Tensor) -> Tensor:
        """ψ `[subnetworks, tokens, width]` of them all."""
        each = [self._features(encoding, tokens, adapter) for adapter in range(self.adapters or 1)]
        projected = [features @ matrix for features in each for matrix in self.projections]
        return self._unit(torch.stack(projected or each))

    @abstractmethod
    def _features(self, encoding: Encoding, tokens: Tensor, adapter: int) -> Tensor:
        """`[tokens, ...]`: what a projection takes in."""

    def _joined(self, top: Tensor, lower: Tensor) -> Tensor:
        """From the backbone's output, and the lower layers' share of the whitened features."""
        return self.whitening.upper(top) + lower.to(top) if self.whitened else top

    def _unit(self, psi: Tensor) -> Tensor:
        return functional.normalize(psi, dim=-1) if self.whitened else psi


class FrozenInputs(InputSubnetworks):
    """The projections alone, on cached layers. They stand in for a whole backbone in a genesis."""

    def __init__(self, backbone: Backbone, whitening: Whitening, settings: ModelSettings) -> None:
        super().__init__(backbone, whitening, settings)
        self.adapters, self._layers = 0, FrozenLayers(backbone, settings)
        self.encoder = FrozenEncoder(self._layers, whitening)

    def _features(self, encoding: Encoding, tokens: Tensor, adapter: int) -> Tensor:
        state = encoding.state.index_select(0, tokens).to(self.device, torch.float32)
        return self._joined(self._layers.top(state), encoding.fixed.index_select(0, tokens))
