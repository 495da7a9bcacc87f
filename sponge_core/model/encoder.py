"""Runs the frozen layers, which is nearly all of the work, over whole texts."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor

from sponge_core.model.backbone import Backbone
from sponge_core.model.encoding import Encoding
from sponge_core.model.hardware import arithmetic, mixed_precision
from sponge_core.model.packed import Packing, packed_layers
from sponge_core.model.quantized import has_int8, largest_weight
from sponge_core.model.tensors import to_bytes
from sponge_core.model.whitening import Whitening, layer_normed
from sponge_core.model.windows import even_edges, phrase_edges
from sponge_core.settings import ModelSettings

_TOKENS_AT_ONCE = 1024
_LONGEST_TITLE = 48
"""Or a window, if that is longer."""

Window = list[int]


class _Layers(NamedTuple):
    """Each `[tokens, hidden]`."""

    embeddings: Tensor
    middle: Tensor
    state: Tensor


class FrozenLayers:
    """The backbone up to the point at which the lowest adapter takes over."""

    def __init__(self, backbone: Backbone, settings: ModelSettings) -> None:
        self.backbone = backbone
        self.settings = settings
        self.lowest = backbone.depth - settings.adapter_layers
        self.middle = min(round(backbone.depth * settings.middle_depth), self.lowest)
        self.reduced = settings.precision == "reduced"
        self.int8 = self.reduced and has_int8(backbone.device)

    @property
    def facts(self) -> tuple[object, ...]:
        """All but the text that its results depend on."""
        own, backbone = self.settings, self.backbone
        cutting = (own.window, own.cut, own.lower_case, self.lowest, self.middle)
        numbers = (own.precision, self.int8 and largest_weight(), arithmetic(backbone.device))
        return (backbone.files.fingerprint, *cutting, *numbers)

    def windows_of_note(self, text: str) -> list[Window]:
        """All of `text`."""
        by_phrase = self.settings.cut == "phrases" and self.backbone.tokenizer.is_fast
        found = self._tokenized(text := self._cased(text), return_offsets_mapping=by_phrase)
        tokens, longest = found["input_ids"], self.settings.window
        if by_phrase:
            edges = phrase_edges(text, found["offset_mapping"], longest)
        else:
            edges = even_edges(len(tokens) or 1, longest)
        return [self._framed(tokens[start:end]) for start, end in pairwise(edges)]

    def windows_of_titles(self, titles: Sequence[str]) -> list[Window]:
        """One window for each title."""
        longest = min(max(self.settings.window, _LONGEST_TITLE), self.backbone.longest_window)
        found = self._tokenized([self._cased(title) for title in titles])
        return [self._framed(tokens[:longest]) for tokens in found["input_ids"]]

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

    @torch.no_grad()
    def features(self, titles: Sequence[str]) -> Tensor:
        """`[tokens, 3 * hidden]`: what the whitening would see with no adapter, to fit it on."""
        windows, last = self.windows_of_titles(titles), self.backbone.model.encoder.layer[-1]
        batches = [
            layer_normed(embeddings, middle, last.output.LayerNorm(state))
            for embeddings, middle, state in self.run(windows, self.backbone.depth - 1)
        ]
        return torch.cat([own[1:-1] for own in torch.cat(batches).split([*map(len, windows)])])

    @torch.no_grad()
    def _forward(self, windows: Sequence[Window], lowest: int) -> _Layers:
        model, device = self.backbone.model, self.backbone.device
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

    def _cased(self, text: str) -> str:
        return text.lower() if self.settings.lower_case else text

    def _tokenized(self, text: str | list[str], **options: bool) -> Any:
        return self.backbone.tokenizer(text, add_special_tokens=False, verbose=False, **options)

    def _framed(self, tokens: list[int]) -> Window:
        tokenizer = self.backbone.tokenizer
        return [
            tokenizer.cls_token_id,
            *(tokens or [tokenizer.unk_token_id]),
            tokenizer.sep_token_id,
        ]


class Encoder:
    """Text to `Encoding`. A note is encoded alone, so no other note can change its result."""

    def __init__(self, layers: FrozenLayers, whitening: Whitening) -> None:
        self.layers = layers
        self.whitening = whitening

    @cached_property
    def fingerprint(self) -> str:
        """A digest of everything but the text that an encoding depends on."""
        described = repr(self.layers.facts).encode()
        return hashlib.sha256(described + to_bytes(self.whitening.state_dict())).hexdigest()

    def note(self, text: str) -> Encoding:
        return self._encode(self.layers.windows_of_note(text))

    def titles(self, titles: Sequence[str]) -> Encoding:
        """One window for each title, in their order."""
        return self._encode(self.layers.windows_of_titles(titles))

    def _encode(self, windows: Sequence[Window]) -> Encoding:
        states, fixed = [], []
        for embeddings, middle, state in self.layers.run(windows):
            states.append(state.half().cpu())
            fixed.append(self.whitening.lower(embeddings, middle).half().cpu())
        return Encoding(torch.cat(states), torch.cat(fixed), tuple(map(len, windows)))
