"""Pfeiffer adapters in the top layers, with all that lies below them cached."""

import adapters
import torch
from torch import Tensor, nn

from sponge_core.backbone.encoder import Encoding, FrozenEncoder
from sponge_core.backbone.frozen_layers import FrozenLayers
from sponge_core.backbone.loading import Backbone
from sponge_core.backbone.whitening import Whitening
from sponge_core.model.settings import ModelSettings
from sponge_core.model.subnetworks.base import InputSubnetworks, adapter_name
from sponge_core.model.subnetworks.whole_backbone import with_adapters


class TopAdapters(InputSubnetworks):
    def __init__(self, backbone: Backbone, whitening: Whitening, settings: ModelSettings) -> None:
        super().__init__(backbone, whitening, settings)
        self.encoder = FrozenEncoder(FrozenLayers(backbone, settings), whitening)
        self.model = with_adapters(backbone, settings)
        self.layers = self.model.encoder.layer[backbone.lowest_adapted(settings) :]

    def tensors(self) -> dict[str, nn.Parameter]:
        tensors = super().tensors()
        for adapter in range(self.adapters):
            for height, layer in enumerate(self.layers):
                module = layer.output.adapters[adapter_name(adapter)]
                tensors |= dict(module.named_parameters(f"adapter.{adapter}.{height}"))
        return tensors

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

    def _features(self, encoding: Encoding, tokens: Tensor, adapter: int) -> Tensor:
        top = self.top_layer(encoding, tokens, adapter)
        return self._joined(top, encoding.fixed.index_select(0, tokens))
