"""Running the backbone's frozen layers, which is nearly all the work of reading a note.

BERT and RoBERTa run packed: the windows' tokens lie end to end, and are padded only for attention.
Any other backbone runs through its own forward pass, on padded windows.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from sponge_core.backbone import hardware
from sponge_core.backbone.loading import Backbone
from sponge_core.backbone.tokenization import Window, WindowTokenizer
from sponge_core.setting_groups import AllSettings

_PACKED_TOKENS_AT_ONCE = 1024
_PADDED_WINDOWS_AT_ONCE = 16
_ATTENTION_WIDTH_STEP = 32


class FrozenLayers:
    """The backbone up to its lowest adapter if that part can be cached, or else all its layers."""

    def __init__(self, backbone: Backbone, settings: AllSettings) -> None:
        self.backbone = backbone
        self.tokenizer = WindowTokenizer(backbone, settings)
        is_cached = backbone.can_cache(settings)
        self.lowest = backbone.lowest_adapted_layer(settings) if is_cached else backbone.depth - 1
        self.middle = min(round(backbone.depth * settings.middle_depth), self.lowest)
        self.precision = settings.precision
        self.int8 = self.precision == "reduced" and hardware.has_int8(backbone.device)

    @property
    def cache_key(self) -> tuple[object, ...]:
        """Everything but the text that the layers' output depends on."""
        machine = (
            self.int8 and hardware.largest_weight(),
            hardware.signature(self.backbone.device),
        )
        return (*self.tokenizer.cache_key, self.lowest, self.middle, self.precision, *machine)

    def run(self, windows: Sequence[Window], to_top: bool = False) -> Iterator[list[Tensor]]:
        """Yield the embeddings, the middle layer and the lowest adapter's input, batch by batch.

        Each is `[tokens, hidden]`. With `to_top`, the third is the backbone's output instead.
        """
        batch: list[Window] = []
        for window in windows:
            if batch and sum(map(len, batch)) + len(window) > _PACKED_TOKENS_AT_ONCE:
                yield self._run_batch(batch, to_top)
                batch = []
            batch.append(window)
        yield self._run_batch(batch, to_top)

    def top(self, state: Tensor) -> Tensor:
        """Return the backbone's output with no adapter, from what a last-layer adapter takes in."""
        if self.backbone.is_packable:
            state = self.backbone.model.encoder.layer[-1].output.LayerNorm(state)
        return state

    @torch.no_grad()
    def _run_batch(self, windows: Sequence[Window], to_top: bool) -> list[Tensor]:
        model, device = self.backbone.model, self.backbone.device
        if not self.backbone.is_packable:
            return run_padded(model, [*map(torch.tensor, windows)], self.middle)
        *lower, last = _packed_layers(model, self.int8)[: None if to_top else self.lowest + 1]
        packing = _Packing([*map(len, windows)], device)
        ids = torch.tensor([[*chain(*windows)]], device=device)
        positions = packing.positions[None] + self.backbone.first_position
        states = [model.embeddings(ids, torch.zeros_like(ids), positions)[0]]
        # On CUDA, fused attention needs half precision.
        in_half = self.precision == "reduced" and device.type == "cuda"
        with torch.autocast(device.type, torch.float16, enabled=in_half):
            for layer in lower:
                states.append(layer.norm(layer.before_norm(states[-1], packing)))
            # A Pfeiffer adapter needs only this sum, which the layer would norm next.
            state = last.before_norm(states[-1], packing)
        return [states[0], states[self.middle], self.top(state) if to_top else state]


def run_padded(model: Any, windows: Sequence[Tensor], middle: int) -> list[Tensor]:
    """Return the embeddings, the layer `middle` and the output, each `[tokens, hidden]`."""
    lengths = [len(window) for window in windows]
    shortest_first = sorted(range(len(windows)), key=lengths.__getitem__)
    outputs = []
    for start in range(0, len(windows), _PADDED_WINDOWS_AT_ONCE):
        indices = shortest_first[start : start + _PADDED_WINDOWS_AT_ONCE]
        batch = [windows[index].to(model.device, torch.long) for index in indices]
        ids = pad_sequence(batch, batch_first=True, padding_value=model.config.pad_token_id or 0)
        mask = pad_sequence([torch.ones_like(window) for window in batch], batch_first=True)
        output = model(input_ids=ids, attention_mask=mask, output_hidden_states=True)
        layers = (output.hidden_states[0], output.hidden_states[middle], output.last_hidden_state)
        # Prompt tuning puts tokens of its own before each window.
        outputs.append([layer[:, -ids.shape[1] :][mask.bool()] for layer in layers])
    positions = torch.arange(sum(lengths), device=model.device).split(lengths)
    unsort = torch.cat([positions[index] for index in shortest_first]).argsort()
    return [torch.cat(layer).index_select(0, unsort) for layer in zip(*outputs, strict=True)]


class _Packing:
    """An arrangement of windows in shared rows, whose width suits attention: a multiple of 32.

    `positions` `[tokens]` is each token's place in its window. `mask` `[rows, 1, width, width]`
    says which tokens are of the same window.
    """

    def __init__(self, lengths: Sequence[int], device: torch.device) -> None:
        width = math.ceil(max(lengths) / _ATTENTION_WIDTH_STEP) * _ATTENTION_WIDTH_STEP
        filled: list[int] = []
        starts = [0] * len(lengths)
        for window in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
            with_room = (row for row, used in enumerate(filled) if used + lengths[window] <= width)
            row = next(with_room, len(filled))
            if row == len(filled):
                filled.append(0)
            starts[window] = row * width + filled[row]
            filled[row] += lengths[window]
        windows = np.repeat(np.arange(len(lengths)), lengths)
        positions = np.concatenate([np.arange(length) for length in lengths])
        places = np.array(starts)[windows] + positions
        sources, owners = np.zeros((2, len(filled), width), dtype=np.int64)
        sources.flat[places], owners.flat[places] = np.arange(len(places)), windows + 1
        self.positions = torch.from_numpy(positions).to(device)
        self.mask = torch.from_numpy(owners[:, None, :, None] == owners[:, None, None]).to(device)
        self._sources, self._places = (torch.from_numpy(a).to(device) for a in (sources, places))

    def attend(self, qkv: Tensor, heads: int) -> Tensor:
        """Return attention within each window, `[tokens, hidden]` from `[tokens, 3 * hidden]`."""
        rows = qkv.index_select(0, self._sources.flatten()).view(*self._sources.shape, 3, heads, -1)
        query, key, value = rows.permute(2, 0, 3, 1, 4)
        context = functional.scaled_dot_product_attention(query, key, value, attn_mask=self.mask)
        return context.transpose(1, 2).flatten(2).flatten(0, 1).index_select(0, self._places)


class _PackedLayer:
    """A frozen layer of BERT or RoBERTa that runs on packed windows."""

    def __init__(self, layer: Any, int8: bool) -> None:
        attention, linear = layer.attention.self, hardware.Int8Linear if int8 else _side_by_side
        self.norm = layer.output.LayerNorm
        self._layer, self._heads = layer, attention.num_attention_heads
        self._qkv = linear(attention.query, attention.key, attention.value)
        self._mix = linear(layer.attention.output.dense)
        self._up, self._down = linear(layer.intermediate.dense), linear(layer.output.dense)

    def before_norm(self, hidden: Tensor, packing: _Packing) -> Tensor:
        """Run all of the layer but its last norm. Input and output are `[tokens, hidden]`."""
        mixed = self._mix(packing.attend(self._qkv(hidden), self._heads)) + hidden
        attended = self._layer.attention.output.LayerNorm(mixed)
        wide = self._layer.intermediate.intermediate_act_fn(self._up(attended))
        state: Tensor = self._down(wide) + attended
        return state


@lru_cache(maxsize=1)
def _packed_layers(model: Any, int8: bool) -> list[_PackedLayer]:
    return [_PackedLayer(layer, int8) for layer in model.encoder.layer]


def _side_by_side(*linears: nn.Linear) -> Callable[[Tensor], Tensor]:
    if len(linears) == 1:
        return linears[0]
    return lambda rows: torch.cat([linear(rows) for linear in linears], dim=-1)
