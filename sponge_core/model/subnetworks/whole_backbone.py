"""The whole backbone at every step: trained itself, or with adapters of any type."""

import copy
from contextlib import nullcontext
from typing import Any

import adapters
from torch import Tensor, nn

from sponge_core.backbone.encoder import Encoder, Encoding
from sponge_core.backbone.frozen_layers import FrozenLayers, hidden_states
from sponge_core.backbone.hardware import mixed_training
from sponge_core.backbone.loading import Backbone
from sponge_core.backbone.whitening import Whitening
from sponge_core.errors import InputError
from sponge_core.model.settings import ModelSettings
from sponge_core.model.subnetworks.base import BACKBONE, InputSubnetworks, adapter_name


class WholeBackbone(InputSubnetworks):
    def __init__(self, backbone: Backbone, whitening: Whitening, settings: ModelSettings) -> None:
        super().__init__(backbone, whitening, settings)
        layers = FrozenLayers(backbone, settings)
        self.encoder, self._middle = Encoder(layers.tokenizer), layers.middle
        self._reduced = layers.reduced
        self.model = (with_adapters if self.adapters else _trainable)(backbone, settings)

    def tensors(self) -> dict[str, nn.Parameter]:
        start = "adapter." if self.adapters else BACKBONE
        own = {f"{start}{name}": p for name, p in self.model.named_parameters() if p.requires_grad}
        return super().tensors() | own

    def _features(self, encoding: Encoding, tokens: Tensor, adapter: int) -> Tensor:
        windows, kept = encoding.state.split(encoding.windows), tokens.to(self.device)
        with (
            adapters.AdapterSetup(adapter_name(adapter)) if self.adapters else nullcontext(),
            mixed_training(self.device, self._reduced),
        ):
            layers = hidden_states(self.model, windows, self._middle)
        embeddings, middle, top = (layer.index_select(0, kept).float() for layer in layers)
        return self._joined(top, self.whitening.lower(embeddings, middle))


def with_adapters(backbone: Backbone, settings: ModelSettings) -> Any:
    """A model that shares the backbone's frozen weights, and has T adapters of its own."""
    below = list(range(backbone.lowest_adapted(settings)))
    config = {
        "bottleneck": adapters.SeqBnConfig(
            reduction_factor=settings.adapter_reduction, leave_out=below
        ),
        "lora": adapters.LoRAConfig(leave_out=below),
        "prefix": adapters.PrefixTuningConfig(flat=True, leave_out=below),
        "prompt": adapters.PromptTuningConfig(),
    }[settings.adapter_type]
    model = backbone.twin()
    try:
        adapters.init(model)
        for adapter in range(settings.adapters):
            model.add_adapter(adapter_name(adapter), config=config)
    except ValueError:
        raise InputError(
            f"The `adapters` library has no {settings.adapter_type} adapter for the backbone "
            f"{settings.backbone}. Choose another adapter_type or backbone."
        ) from None
    own = set(map(adapter_name, range(settings.adapters)))
    shared = set(backbone.model.parameters())
    for name, tensor in model.named_parameters():
        tensor.requires_grad_(not own.isdisjoint(name.split(".")))
        # The library gives a random bias to a layer that had none, as in ModernBERT.
        if name.endswith(".bias") and not tensor.requires_grad and tensor not in shared:
            tensor.zero_()
    return model.to(backbone.device).eval()


def _trainable(backbone: Backbone, settings: ModelSettings) -> Any:
    """Word embeddings are most of a multilingual backbone, and few of their rows would change."""
    words = backbone.model.get_input_embeddings().weight
    model = copy.deepcopy(backbone.model, {} if settings.train_embeddings else {id(words): words})
    for tensor in model.parameters():
        tensor.requires_grad_(tensor is not words)
    return model
