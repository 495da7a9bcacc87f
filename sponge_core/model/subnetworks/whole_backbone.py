"""The input subnetworks for which nothing can be cached, and adding adapters to a backbone."""

import copy
from contextlib import nullcontext
from typing import Any

import adapters
from torch import Tensor, nn

from sponge_core.backbone.encoder import Encoder, Encoding, Whitening
from sponge_core.backbone.frozen_layers import run_padded
from sponge_core.backbone.hardware import mixed_training
from sponge_core.backbone.loading import Backbone
from sponge_core.errors import InputError
from sponge_core.model.settings import ModelSettings
from sponge_core.model.subnetworks.base import BACKBONE_PREFIX, InputSubnetworks


class WholeBackbone(InputSubnetworks):
    """Runs the whole backbone at every step: trained itself, or with adapters of any type."""

    def __init__(self, backbone: Backbone, whitening: Whitening, settings: ModelSettings) -> None:
        super().__init__(backbone, whitening, settings)
        self.encoder = Encoder(self.frozen_layers, whitening=None)
        self.model = (with_adapters if self.adapters else _trainable_copy)(backbone, settings)

    def tensors(self) -> dict[str, nn.Parameter]:
        """Return the tensors of the projections, and of the adapters or else the backbone."""
        prefix = "adapter." if self.adapters else BACKBONE_PREFIX
        named = self.model.named_parameters()
        return super().tensors() | {prefix + name: p for name, p in named if p.requires_grad}

    def _features(self, encoding: Encoding, tokens: Tensor, adapter: int) -> Tensor:
        windows, kept = encoding.state.split(encoding.windows), tokens.to(self.device)
        with (
            adapters.AdapterSetup(adapter_name(adapter)) if self.adapters else nullcontext(),
            mixed_training(self.device, self.frozen_layers.precision == "reduced"),
        ):
            layers = run_padded(self.model, windows, self.frozen_layers.middle)
        embeddings, middle, top = (layer.index_select(0, kept).float() for layer in layers)
        return self._whiten(top, self.whitening.lower(embeddings, middle))


def adapter_name(adapter: int) -> str:
    """Return the name under which the `adapters` library knows the adapter of this index."""
    return f"t{adapter}"


def with_adapters(backbone: Backbone, settings: ModelSettings) -> Any:
    """Return a model that shares the backbone's frozen weights, and has T adapters of its own."""
    below = list(range(backbone.lowest_adapted_layer(settings)))
    config = {
        "bottleneck": adapters.SeqBnConfig(
            reduction_factor=settings.adapter_reduction, leave_out=below
        ),
        "lora": adapters.LoRAConfig(leave_out=below),
        "prefix": adapters.PrefixTuningConfig(flat=True, leave_out=below),
        "prompt": adapters.PromptTuningConfig(),
    }[settings.adapter_type]
    shared = set(backbone.model.parameters())
    model = copy.deepcopy(backbone.model, memo={id(tensor): tensor for tensor in shared})
    try:
        adapters.init(model)
        for adapter in range(settings.adapters):
            model.add_adapter(adapter_name(adapter), config=config)
    except ValueError:
        raise InputError(
            f"The `adapters` library has no {settings.adapter_type} adapter for the backbone "
            f"{settings.backbone}. Choose another adapter_type or backbone."
        ) from None
    adapter_names = set(map(adapter_name, range(settings.adapters)))
    for name, tensor in model.named_parameters():
        tensor.requires_grad_(not adapter_names.isdisjoint(name.split(".")))
        # The library gives a random bias to a layer that had none, as in ModernBERT.
        if name.endswith(".bias") and not tensor.requires_grad and tensor not in shared:
            tensor.zero_()
    return model.to(backbone.device).eval()


def _trainable_copy(backbone: Backbone, settings: ModelSettings) -> Any:
    """Copy the backbone to train it. Word embeddings are most of it, so they may stay frozen."""
    words = backbone.model.get_input_embeddings().weight
    model = copy.deepcopy(backbone.model, {} if settings.train_embeddings else {id(words): words})
    for tensor in model.parameters():
        tensor.requires_grad_(tensor is not words)
    return model
