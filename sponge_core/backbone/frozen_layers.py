"""Runs the frozen layers, which is nearly all of the work."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from sponge_core.backbone.hardware import arithmetic, mixed_precision
from sponge_core.backbone.loading import Backbone
from sponge_core.backbone.packed_layers import Packing, packed_layers
from sponge_core.backbone.quantization import has_int8, largest_weight
from sponge_core.backbone.tokenization import Window, WindowTokenizer
from sponge_core.backbone.whitening import layer_normed
from sponge_core.model.settings import ModelSettings

_TOKENS_AT_ONCE = 1024


class _Layers(NamedTuple):
    """Each `[tokens, hidden]`."""

    embeddings: Tensor
    middle: Tensor
    state: Tensor


class FrozenLayers:
    """The backbone up to the point at which the lowest adapter takes over."""

    def __init__(self, backbone: Backbone, settings: ModelSettings) -> None:
        self.backbone = backbone
        self.tokenizer = WindowTokenizer(backbone, settings)
        self.lowest = backbone.lowest_adapted(settings) if backbone.caches(settings) else self._last
        self.middle = min(round(backbone.depth * settings.middle_depth), self.lowest)
        self.precision, self.reduced = settings.precision, settings.precision == "reduced"
        self.int8 = self.reduced and has_int8(backbone.device)

    @property
    def facts(self) -> tuple[object, ...]:
        """All but the text that its results depend on."""
        numbers = (self.precision, self.int8 and largest_weight(), arithmetic(self.backbone.device))
        return (*self.tokenizer.facts, self.lowest, self.middle, *numbers)

    def run(self, windows: Sequence[Window], lowest: int | None = None) -> Iterator[_Layers]:
        """The windows' tokens end to end, a batch at a time. `state` is of the layer `lowest`."""
        batch: list[Window] = []
        tokens, lowest = 0, self.lowest if lowest is None else lowest
        for window in windows:
            if batch and tokens + len(window) > _TOKENS_AT_ONCE:
                yield self._forward(batch, lowest)
                batch, tokens = [], 0
            batch.append(window)
            tokens += len(window)
        yield self._forward(batch, lowest)

    def top(self, state: Tensor) -> Tensor:
        """The backbone's output with no adapter, from the last layer's `state`."""
        if not self.backbone.is_packable:
            return state
        top: Tensor = self.backbone.model.encoder.layer[-1].output.LayerNorm(state)
        return top

    @torch.no_grad()
    def features(self, titles: Sequence[str]) -> Tensor:
        """`[tokens, 3 * hidden]`: what the whitening would see with no adapter, to fit it on."""
        windows = self.tokenizer.windows_of_titles(titles)
        batches = [
            layer_normed(embeddings, middle, self.top(state))
            for embeddings, middle, state in self.run(windows, self._last)
        ]
        return torch.cat([own[1:-1] for own in torch.cat(batches).split([*map(len, windows)])])

    @property
    def _last(self) -> int:
        return self.backbone.depth - 1

    @torch.no_grad()
    def _forward(self, windows: Sequence[Window], lowest: int) -> _Layers:
        model, device = self.backbone.model, self.backbone.device
        if not self.backbone.is_packable:
            return _Layers(*hidden_states(model, [*map(torch.tensor, windows)], self.middle))
        packing, layers = Packing([*map(len, windows)], device), packed_layers(model, self.int8)
        ids = torch.tensor([[*chain(*windows)]], device=device)
        positions = packing.positions[None] + self.backbone.first_position
        states = [model.embeddings(ids, torch.zeros_like(ids), positions)[0]]
        with mixed_precision(device, self.reduced):
            for layer in layers[:lowest]:
                states.append(layer.norm(layer.before_norm(states[-1], packing)))
            # A Pfeiffer adapter needs only this sum, which the layer would norm next.
            state = layers[lowest].before_norm(states[-1], packing)
        return _Layers(states[0], states[self.middle], state)


_WINDOWS_AT_ONCE = 16


def hidden_states(model: Any, windows: Sequence[Tensor], middle: int) -> list[Tensor]:
    """The embeddings, the layer `middle` and the output, each `[tokens, hidden]` end to end."""
    order = sorted(range(len(windows)), key=lambda one: len(windows[one]))
    parts, places = [], {}
    for start in range(0, len(order), _WINDOWS_AT_ONCE):
        batch = order[start : start + _WINDOWS_AT_ONCE]
        own = [windows[one].to(model.device, torch.long) for one in batch]
        ids = pad_sequence(own, batch_first=True, padding_value=model.config.pad_token_id or 0)
        mask = pad_sequence([torch.ones_like(one) for one in own], batch_first=True)
        found = model(input_ids=ids, attention_mask=mask, output_hidden_states=True)
        layers = (found.hidden_states[0], found.hidden_states[middle], found.last_hidden_state)
        # Prompt tuning puts tokens of its own before each window.
        parts.append([layer[:, -ids.shape[1] :][mask.bool()] for layer in layers])
    done = 0
    for one in order:
        places[one] = torch.arange(done, done := done + len(windows[one]))
    back = torch.cat([places[one] for one in range(len(windows))]).to(model.device)
    return [torch.cat(layer).index_select(0, back) for layer in zip(*parts, strict=True)]
