"""The backbone's layers on packed windows: tokens end to end, and padded only for attention."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sponge_core.backbone.quantization import Int8Linear

Linear = Callable[[Tensor], Tensor]


_ROW_STEP = 32


class Packing:
    """Attention is quickest on rows whose length is a multiple of 32, so windows share rows."""

    def __init__(self, lengths: Sequence[int], device: torch.device) -> None:
        width = math.ceil(max(lengths) / _ROW_STEP) * _ROW_STEP
        filled: list[int] = []
        starts = [0] * len(lengths)
        for window in sorted(range(len(lengths)), key=lambda one: -lengths[one]):
            room = (row for row, used in enumerate(filled) if used + lengths[window] <= width)
            if (row := next(room, len(filled))) == len(filled):
                filled.append(0)
            starts[window] = row * width + filled[row]
            filled[row] += lengths[window]
        windows = np.repeat(np.arange(len(lengths)), lengths)
        positions = np.concatenate([np.arange(length) for length in lengths])
        places = np.array(starts)[windows] + positions
        sources, owners = np.zeros((2, len(filled), width), dtype=np.int64)
        sources.flat[places], owners.flat[places] = np.arange(len(places)), windows + 1
        self.positions = torch.from_numpy(positions).to(device)
        """`[tokens]`: each one's place in its window."""
        self.mask = torch.from_numpy(owners[:, None, :, None] == owners[:, None, None]).to(device)
        """`[rows, 1, width, width]`: which tokens are of one window."""
        self._sources, self._places = (torch.from_numpy(a).to(device) for a in (sources, places))

    def in_rows(self, tokens: Tensor) -> Tensor:
        """`[rows, width, ...]` from `[tokens, ...]`."""
        chosen = tokens.index_select(0, self._sources.flatten())
        return chosen.view(*self._sources.shape, *tokens.shape[1:])

    def end_to_end(self, rows: Tensor) -> Tensor:
        return rows.flatten(0, 1).index_select(0, self._places)


class PackedLayer:
    """A frozen layer of BERT or RoBERTa."""

    def __init__(self, layer: Any, int8: bool) -> None:
        attention, linear = layer.attention.self, Int8Linear if int8 else _side_by_side
        self.norm = layer.output.LayerNorm
        self._layer, self._heads = layer, attention.num_attention_heads
        self._qkv = linear(attention.query, attention.key, attention.value)
        self._mix = linear(layer.attention.output.dense)
        self._up, self._down = linear(layer.intermediate.dense), linear(layer.output.dense)

    def before_norm(self, hidden: Tensor, packing: Packing) -> Tensor:
        """All but the last layer norm. Both are `[tokens, hidden]`."""
        qkv = packing.in_rows(self._qkv(hidden)).unflatten(-1, (3, self._heads, -1))
        query, key, value = qkv.permute(2, 0, 3, 1, 4)
        context = functional.scaled_dot_product_attention(query, key, value, attn_mask=packing.mask)
        mixed = self._mix(packing.end_to_end(context.transpose(1, 2).flatten(2))) + hidden
        attended = self._layer.attention.output.LayerNorm(mixed)
        wide = self._layer.intermediate.intermediate_act_fn(self._up(attended))
        state: Tensor = self._down(wide) + attended
        return state


@lru_cache(maxsize=1)
def packed_layers(model: Any, int8: bool) -> list[PackedLayer]:
    return [PackedLayer(layer, int8) for layer in model.encoder.layer]


def _side_by_side(*linears: nn.Linear) -> Linear:
    if len(linears) == 1:
        return linears[0]
    return lambda rows: torch.cat([linear(rows) for linear in linears], dim=-1)
