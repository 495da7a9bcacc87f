"""The backbone's layers on packed windows: tokens end to end, and padded only for attention."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from sponge_core.model.quantized import Int8Linear

Linear = Callable[[Tensor], Tensor]


class Packing:
    def __init__(self, lengths: Sequence[int], device: torch.device) -> None:
        ends = torch.tensor(lengths, device=device)[:, None]
        self.mask = torch.arange(max(lengths), device=device) < ends
        """`[windows, longest]`: where there is a token."""
        self._sources = self.mask.flatten().cumsum(dim=0) - 1
        self._places = self.mask.flatten().nonzero()[:, 0]

    def padded(self, tokens: Tensor) -> Tensor:
        """`[windows, longest, ...]` from `[tokens, ...]`. A window's last token pads it."""
        padded: Tensor = tokens.index_select(0, self._sources).unflatten(0, self.mask.shape)
        return padded

    def packed(self, windows: Tensor) -> Tensor:
        return windows.flatten(0, 1).index_select(0, self._places)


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
        qkv = packing.padded(self._qkv(hidden)).unflatten(-1, (3, self._heads, -1))
        query, key, value = qkv.permute(2, 0, 3, 1, 4)
        mask = packing.mask[:, None, None]
        context = functional.scaled_dot_product_attention(query, key, value, attn_mask=mask)
        mixed = self._mix(packing.packed(context.transpose(1, 2).flatten(2))) + hidden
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
