"""Runs the frozen layers, which is nearly all of the work, over whole texts."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby, pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from sponge_core.model.backbone import Backbone
from sponge_core.model.encoding import Encoding
from sponge_core.model.hardware import arithmetic
from sponge_core.model.tensors import to_bytes
from sponge_core.model.whitening import Whitening, layer_normed
from sponge_core.settings import ModelSettings

_TOKENS_AT_ONCE = 2048

Window = list[int]


class _Layers(NamedTuple):
    """Each `[windows, length, hidden]`."""

    embeddings: Tensor
    middle: Tensor
    state: Tensor


class FrozenLayers:
    """The backbone up to the point at which the lowest adapter takes over."""

    def __init__(self, backbone: Backbone, settings: ModelSettings) -> None:
        self.backbone = backbone
        self.window = settings.window
        self.lowest = backbone.depth - settings.adapter_layers
        self.middle = min(round(backbone.depth * 2 / 3), self.lowest)

    def windows_of_note(self, text: str) -> list[Window]:
        """All of `text`, in as few windows as will do, of even length so that none is a stub."""
        (tokens,) = self._tokens([text])
        count = math.ceil(len(tokens) / self.window)
        edges = [len(tokens) * index // count for index in range(count + 1)]
        return [self._framed(tokens[start:end]) for start, end in pairwise(edges)]

    def windows_of_titles(self, titles: Sequence[str]) -> list[Window]:
        """One window for each title."""
        return [self._framed(tokens[: self.window]) for tokens in self._tokens(titles)]

    @torch.no_grad()
    def run(self, windows: Sequence[Window]) -> Iterator[tuple[list[int], _Layers]]:
        """Batches of windows, by index, with their layers. Only equal lengths share a batch."""
        order = sorted(range(len(windows)), key=lambda index: len(windows[index]))
        for length, group in groupby(order, key=lambda index: len(windows[index])):
            indices, size = list(group), max(1, _TOKENS_AT_ONCE // length)
            for start in range(0, len(indices), size):
                batch = indices[start : start + size]
                ids = torch.tensor([windows[index] for index in batch], device=self.backbone.device)
                yield batch, self._forward(ids)

    @torch.no_grad()
    def features(self, titles: Sequence[str]) -> Tensor:
        """`[tokens, 3 * hidden]`: what the whitening would see with no adapter, to fit it on."""
        layers = self.backbone.model.encoder.layer
        batches = []
        for _, (embeddings, middle, state) in self.run(self.windows_of_titles(titles)):
            top = layers[self.lowest].output.LayerNorm(state)
            for layer in layers[self.lowest + 1 :]:
                top = layer(top)[0]
            batches.append(layer_normed(embeddings, middle, top)[:, 1:-1].flatten(0, 1))
        return torch.cat(batches)

    def _forward(self, ids: Tensor) -> _Layers:
        model = self.backbone.model
        states = [model.embeddings(input_ids=ids)]
        for layer in model.encoder.layer[: self.lowest]:
            states.append(layer(states[-1])[0])
        layer = model.encoder.layer[self.lowest]
        attended = layer.attention(states[-1])[0]
        # A Pfeiffer adapter needs only this sum, which the layer would norm next.
        state = layer.output.dense(layer.intermediate(attended)) + attended
        return _Layers(states[0], states[self.middle], state)

    def _tokens(self, texts: Sequence[str]) -> list[list[int]]:
        tokenizer = self.backbone.tokenizer
        tokens = tokenizer(list(texts), add_special_tokens=False, verbose=False)["input_ids"]
        return [own or [tokenizer.unk_token_id] for own in tokens]

    def _framed(self, tokens: list[int]) -> Window:
        return [self.backbone.tokenizer.cls_token_id, *tokens, self.backbone.tokenizer.sep_token_id]


class Encoder:
    """Text to `Encoding`. A note is encoded alone, so no other note can change its result."""

    def __init__(self, layers: FrozenLayers, whitening: Whitening) -> None:
        self.layers = layers
        self.whitening = whitening

    @cached_property
    def fingerprint(self) -> str:
        """A digest of everything but the text that an encoding depends on."""
        layers, backbone = self.layers, self.layers.backbone
        facts = (backbone.files.fingerprint, layers.window, layers.lowest, layers.middle)
        described = f"{facts} {arithmetic(backbone.device)}".encode()
        return hashlib.sha256(described + to_bytes(self.whitening.state_dict())).hexdigest()

    def note(self, text: str) -> Encoding:
        return self._encode(self.layers.windows_of_note(text))

    def titles(self, titles: Sequence[str]) -> Encoding:
        """One window for each title, in their order."""
        return self._encode(self.layers.windows_of_titles(titles))

    def _encode(self, windows: Sequence[Window]) -> Encoding:
        parts = {}
        for batch, (embeddings, middle, state) in self.layers.run(windows):
            fixed = self.whitening.lower(embeddings, middle).half().cpu()
            for index, own_state, own_fixed in zip(batch, state.half().cpu(), fixed, strict=True):
                parts[index] = Encoding(own_state, own_fixed, (len(own_state),))
        return Encoding.join([parts[index] for index in range(len(windows))])
