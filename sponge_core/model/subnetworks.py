"""Input subnetworks, each an adapter and then a projection, turn an encoding into token vectors.

`TopAdapters` starts from cached layers, and is the default. `WholeBackbone` serves all other cases.
"""

import copy
from abc import ABC, abstractmethod
from contextlib import nullcontext
from typing import Any

import adapters
import torch
from torch import Tensor, nn
from torch.nn import functional

from sponge_core.backbone.encoder import Encoder, Encoding, Whitening
from sponge_core.backbone.frozen_layers import FrozenLayers, run_padded
from sponge_core.backbone.hardware import mixed_training
from sponge_core.backbone.loading import Backbone
from sponge_core.errors import InputError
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
        """Return the features of the backbone's output, given those of its lower layers."""
        return self.whitening.upper(top) + lower.to(top) if self.whitened else top

    def _normalize(self, psi: Tensor) -> Tensor:
        return functional.normalize(psi, dim=-1) if self.whitened else psi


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
                module = layer.output.adapters[_adapter_name(adapter)]
                tensors |= dict(module.named_parameters(f"adapter.{adapter}.{height}"))
        return tensors

    def top_layer(self, encoding: Encoding, tokens: Tensor, adapter: int) -> Tensor:
        """Return the backbone's output `[tokens, hidden]` with one adapter active."""
        # Only a layer above the lowest adapter attends to the other tokens.
        needs_context = len(self.layers) > 1
        state = encoding.state if needs_context else encoding.state.index_select(0, tokens)
        state = state.to(self.device, torch.float32)
        output = self.layers[0].output
        with adapters.AdapterSetup(_adapter_name(adapter)):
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
            adapters.AdapterSetup(_adapter_name(adapter)) if self.adapters else nullcontext(),
            mixed_training(self.device, self.frozen_layers.precision == "reduced"),
        ):
            layers = run_padded(self.model, windows, self.frozen_layers.middle)
        embeddings, middle, top = (layer.index_select(0, kept).float() for layer in layers)
        return self._whiten(top, self.whitening.lower(embeddings, middle))


class FrozenInputs(InputSubnetworks):
    """The projections alone, on cached layers. They stand in for `WholeBackbone` in a genesis."""

    def __init__(self, backbone: Backbone, whitening: Whitening, settings: ModelSettings) -> None:
        super().__init__(backbone, whitening, settings)
        self.adapters = 0

    def _features(self, encoding: Encoding, tokens: Tensor, adapter: int) -> Tensor:
        state = encoding.state.index_select(0, tokens).to(self.device, torch.float32)
        return self._whiten(self.frozen_layers.top(state), encoding.fixed.index_select(0, tokens))


def _adapter_name(adapter: int) -> str:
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
            model.add_adapter(_adapter_name(adapter), config=config)
    except ValueError:
        raise InputError(
            f"The `adapters` library has no {settings.adapter_type} adapter for the backbone "
            f"{settings.backbone}. Choose another adapter_type or backbone."
        ) from None
    adapter_names = set(map(_adapter_name, range(settings.adapters)))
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
