"""The default input subnetworks, which start from cached encodings."""

import adapters
import torch
from torch import Tensor, nn

from sponge_core.backbone.encoder import Encoding, Whitening
from sponge_core.backbone.loading import Backbone
from sponge_core.model.settings import ModelSettings
from sponge_core.model.subnetworks.base import InputSubnetworks
from sponge_core.model.subnetworks.whole_backbone import adapter_name, with_adapters


class TopAdapters(InputSubnetworks):
    """Pfeiffer adapters in the backbone's top layers, with all that lies below them cached."""

    def __init__(self, backbone: Backbone, whitening: Whitening, settings: ModelSettings) -> None:
        super().__init__(backbone, whitening, settings)
        self.model = with_adapters(backbone, settings)
        self.layers = self.model.encoder.layer[self.frozen_layers.lowest :]

    def tensors(self) -> dict[str, nn.Parameter]:
        """Return the tensors of the projections and the adapters, by their stored names."""
        tensors = super().tensors()
        for adapter in range(self.adapters):
            for height, layer in enumerate(self.layers):
                module = layer.output.adapters[adapter_name(adapter)]
                tensors |= dict(module.named_parameters(f"adapter.{adapter}.{height}"))
        return tensors

    def top_layer(self, encoding: Encoding, tokens: Tensor, adapter: int) -> Tensor:
        """Return the backbone's output `[tokens, hidden]` with one adapter active."""
        # Only a layer above the lowest adapter attends to the other tokens.
        needs_context = len(self.layers) > 1
        state = encoding.state if needs_context else encoding.state.index_select(0, tokens)
        state = state.to(self.device, torch.float32)
        output = self.layers[0].output
        with adapters.AdapterSetup(adapter_name(adapter)):
            # The layer's residual is part of the cached state already.
            residual = torch.zeros_like(state)
            hidden: Tensor = output.bottleneck_layer_forward(state, residual, output.LayerNorm)
            for layer in self.layers[1:]:
                windows = hidden.split(encoding.windows)
                hidden = torch.cat([layer(window[None], None)[0][0] for window in windows])
        return hidden.index_select(0, tokens.to(self.device)) if needs_context else hidden

    def _features(self, encoding: Encoding, tokens: Tensor, adapter: int) -> Tensor:
        top = self.top_layer(encoding, tokens, adapter)
        return self._whiten(top, encoding.fixed.index_select(0, tokens))
