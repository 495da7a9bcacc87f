"""The input subnetworks: T adapters in the top layers, each followed by one of P projections."""

import adapters
import torch
from torch import Tensor, nn
from torch.nn import functional

from sponge_core.model.backbone import Backbone
from sponge_core.model.encoding import Encoding
from sponge_core.model.whitening import Whitening
from sponge_core.settings import ModelSettings

_ADAPTER_NOISE = 0.02
_PROJECTION_NOISE = 0.01


def adapter_name(adapter: int) -> str:
    return f"t{adapter}"


class InputSubnetworks:
    """Turns an encoding into unit token vectors ψ. Subnetwork `t * P + p` is the pair (t, p)."""

    def __init__(self, backbone: Backbone, whitening: Whitening, settings: ModelSettings) -> None:
        self.device = backbone.device
        self.whitening = whitening
        self.adapters = settings.adapters
        lowest = backbone.depth - settings.adapter_layers
        config = adapters.SeqBnConfig(
            reduction_factor=settings.adapter_reduction, leave_out=list(range(lowest))
        )
        self.model = backbone.twin()
        adapters.init(self.model)
        for adapter in range(settings.adapters):
            self.model.add_adapter(adapter_name(adapter), config=config)
        self.model.to(self.device).eval()
        self.layers = self.model.encoder.layer[lowest:]
        self.projections = [
            nn.Parameter(torch.eye(settings.dimensions, device=self.device))
            for _ in range(settings.projections)
        ]

    def __len__(self) -> int:
        return self.adapters * len(self.projections)

    def tensors(self) -> dict[str, nn.Parameter]:
        """Every trained tensor. No two subnetworks' own weights share one."""
        tensors = {f"projection.{p}": matrix for p, matrix in enumerate(self.projections)}
        for adapter in range(self.adapters):
            for height, layer in enumerate(self.layers):
                module = layer.output.adapters[adapter_name(adapter)]
                tensors |= dict(module.named_parameters(f"adapter.{adapter}.{height}"))
        return tensors

    @torch.no_grad()
    def seed_apart(self, seed: int) -> None:
        """Start each near the identity, but apart: equal ones tie, and the first would win."""
        generator = torch.Generator().manual_seed(seed)
        for name, tensor in self.tensors().items():
            noise = torch.randn(tensor.shape, generator=generator)
            if name.startswith("projection"):
                tensor.copy_(torch.eye(len(tensor)) + _PROJECTION_NOISE * noise)
            else:
                tensor.copy_(noise * (0 if name.endswith("bias") else _ADAPTER_NOISE))

    def one(self, encoding: Encoding, tokens: Tensor, subnetwork: int) -> Tensor:
        """ψ `[tokens, dimensions]` of one subnetwork, at the positions `tokens`."""
        adapter, projection = divmod(subnetwork, len(self.projections))
        whitened = self._whitened(encoding, tokens, adapter)
        return functional.normalize(whitened @ self.projections[projection], dim=-1)

    def every(self, encoding: Encoding, tokens: Tensor) -> Tensor:
        """ψ `[subnetworks, tokens, dimensions]` of them all."""
        whitened = [self._whitened(encoding, tokens, adapter) for adapter in range(self.adapters)]
        projected = [features @ matrix for features in whitened for matrix in self.projections]
        return functional.normalize(torch.stack(projected), dim=-1)

    def top_layer(self, encoding: Encoding, tokens: Tensor, adapter: int) -> Tensor:
        """`[tokens, hidden]`: the backbone's output with one adapter active."""
        # Only a layer above the lowest adapter attends to the other tokens.
        alone = len(self.layers) == 1
        kept = encoding.state.index_select(0, tokens) if alone else encoding.state
        state = kept.to(self.device, torch.float32)
        output = self.layers[0].output
        with adapters.AdapterSetup(adapter_name(adapter)):
            # The layer's residual is part of the cached state already.
            hidden = output.bottleneck_layer_forward(
                state, torch.zeros_like(state), output.LayerNorm
            )
            for layer in self.layers[1:]:
                hidden = torch.cat(
                    [layer(own[None], None)[0][0] for own in hidden.split(encoding.windows)]
                )
        top: Tensor = hidden if alone else hidden.index_select(0, tokens.to(self.device))
        return top

    def _whitened(self, encoding: Encoding, tokens: Tensor, adapter: int) -> Tensor:
        top = self.top_layer(encoding, tokens, adapter)
        return self.whitening.upper(top) + encoding.fixed.index_select(0, tokens).to(top)
