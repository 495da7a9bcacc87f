"""The input subnetworks: each is one of T adapters, followed by one of P projections."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn
from torch.nn import functional

from sponge_core.backbone.encoder import Encoder, Encoding, Whitening
from sponge_core.backbone.frozen_layers import FrozenLayers
from sponge_core.backbone.loading import Backbone
from sponge_core.model.settings import ModelSettings

BACKBONE_PREFIX = "backbone."
_ADAPTER_NOISE = 0.02
_PROJECTION_NOISE = 0.01


class InputSubnetworks(ABC):
    """Turns an encoding into token vectors ψ. Subnetwork `t * P + p` is the pair (t, p)."""

    def __init__(self, backbone: Backbone, whitening: Whitening, settings: ModelSettings) -> None:
        self.device = backbone.device
        self.frozen_layers = FrozenLayers(backbone, settings)
        self.encoder = Encoder(self.frozen_layers, whitening)
        self.whitening = whitening
        self.whitened = settings.features == "whitened"
        self.adapters = settings.adapters
        features = settings.dimensions if self.whitened else backbone.hidden
        self.width = settings.dimensions if settings.projections else features
        self.projections = [
            nn.Parameter(torch.eye(features, self.width, device=self.device))
            for _ in range(settings.projections)
        ]

    def __len__(self) -> int:
        return (self.adapters or 1) * (len(self.projections) or 1)

    def tensors(self) -> dict[str, nn.Parameter]:
        """Return every trained tensor, by the name under which it is stored."""
        return {f"projection.{p}": matrix for p, matrix in enumerate(self.projections)}

    @torch.no_grad()
    def randomize(self, seed: int) -> None:
        """Start the subnetworks apart, since equal ones would tie and the first always win."""
        generator = torch.Generator().manual_seed(seed)
        for name, tensor in self.tensors().items():
            if name.startswith(BACKBONE_PREFIX):
                continue
            noise = torch.randn(tensor.shape, generator=generator)
            if not name.startswith("projection"):
                tensor.copy_(noise * (0 if name.endswith("bias") else _ADAPTER_NOISE))
            elif self.whitened:
                tensor.copy_(torch.eye(len(tensor)) + _PROJECTION_NOISE * noise)
            else:
                tensor.copy_(noise * (3 * len(tensor)) ** -0.5)

    def token_vectors(self, encoding: Encoding, tokens: Tensor, subnetwork: int) -> Tensor:
        """Return ψ `[tokens, width]` of one subnetwork, at the positions `tokens`."""
        adapter, projection = divmod(subnetwork, len(self.projections) or 1)
        features = self._features(encoding, tokens, adapter)
        projected = features @ self.projections[projection] if self.projections else features
        return self._normalize(projected)

    def all_token_vectors(self, encoding: Encoding, tokens: Tensor) -> Tensor:
        """Return ψ `[subnetworks, tokens, width]` of all subnetworks, at the positions `tokens`."""
        by_adapter = [self._features(encoding, tokens, t) for t in range(self.adapters or 1)]
        projected = [features @ matrix for features in by_adapter for matrix in self.projections]
        return self._normalize(torch.stack(projected or by_adapter))

    @abstractmethod
    def _features(self, encoding: Encoding, tokens: Tensor, adapter: int) -> Tensor:
        """Return what a projection takes in, `[tokens, features]`, with one adapter active."""

    def _whiten(self, top: Tensor, lower: Tensor) -> Tensor:
        """Return the features of the backbone's output, given the lower layers' whitened share."""
        return self.whitening.upper(top) + lower.to(top) if self.whitened else top

    def _normalize(self, psi: Tensor) -> Tensor:
        return functional.normalize(psi, dim=-1) if self.whitened else psi


class FrozenInputs(InputSubnetworks):
    """The projections alone, on cached layers. They stand in for `WholeBackbone` in a genesis."""

    def __init__(self, backbone: Backbone, whitening: Whitening, settings: ModelSettings) -> None:
        super().__init__(backbone, whitening, settings)
        self.adapters = 0

    def _features(self, encoding: Encoding, tokens: Tensor, adapter: int) -> Tensor:
        state = encoding.state.index_select(0, tokens).to(self.device, torch.float32)
        return self._whiten(self.frozen_layers.top(state), encoding.fixed.index_select(0, tokens))
