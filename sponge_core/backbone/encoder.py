"""What the frozen part of the model makes of a text."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain
from typing import Self

import torch
from torch import Tensor

from sponge_core.backbone.frozen_layers import FrozenLayers
from sponge_core.backbone.tokenization import Window, WindowTokenizer
from sponge_core.backbone.whitening import Whitening
from sponge_core.tensor_files import tensors_to_bytes


@dataclass(frozen=True)
class Encoding:
    """The tokens of one or more windows, end to end, in half precision.

    `state` `[tokens, hidden]` is what the lowest adapter takes in. `fixed` `[tokens, dimensions]`
    is the share of the whitened features that comes from layers below the adapters. `windows` gives
    each window's length, counting the special token at either end. If no layer is cached, `state`
    is the tokens' ids, and `fixed` has no columns.
    """

    state: Tensor
    fixed: Tensor
    windows: tuple[int, ...]

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(
            torch.cat([part.state for part in parts]),
            torch.cat([part.fixed for part in parts]),
            tuple(length for part in parts for length in part.windows),
        )

    def apart(self) -> list["Encoding"]:
        """Each window on its own, without copying."""
        pieces = zip(self.state.split(self.windows), self.fixed.split(self.windows), strict=True)
        return [Encoding(state, fixed, (len(state),)) for state, fixed in pieces]

    def words(self) -> Tensor:
        """`[words]`: the positions of all tokens but the special ones."""
        ends = torch.tensor(list(accumulate(self.windows)))
        is_word = torch.ones(len(self.state), dtype=torch.bool)
        is_word[ends - 1] = False
        is_word[ends - torch.tensor(self.windows)] = False
        return is_word.nonzero()[:, 0]


class Encoder:
    """For a model that runs the whole backbone at every step: it only cuts a text into tokens."""

    def __init__(self, tokenizer: WindowTokenizer) -> None:
        self.tokenizer = tokenizer

    @cached_property
    def fingerprint(self) -> str:
        """A digest of everything but the text and `most_tokens` that an encoding depends on."""
        return hashlib.sha256(self._described()).hexdigest()

    def note(self, text: str) -> Encoding:
        return self._encode(self.tokenizer.windows_of_note(text))

    def titles(self, titles: Sequence[str]) -> Encoding:
        """One window for each title, in their order."""
        return self._encode(self.tokenizer.windows_of_titles(titles))

    def _described(self) -> bytes:
        return repr(self.tokenizer.facts).encode()

    def _encode(self, windows: Sequence[Window]) -> Encoding:
        ids = torch.tensor([*chain(*windows)], dtype=torch.int32)
        return Encoding(ids, torch.empty(len(ids), 0), tuple(map(len, windows)))


class FrozenEncoder(Encoder):
    """It runs the frozen layers too."""

    def __init__(self, layers: FrozenLayers, whitening: Whitening) -> None:
        super().__init__(layers.tokenizer)
        self.layers = layers
        self.whitening = whitening

    def _described(self) -> bytes:
        return repr(self.layers.facts).encode() + tensors_to_bytes(self.whitening.state_dict())

    def _encode(self, windows: Sequence[Window]) -> Encoding:
        states, fixed = [], []
        for embeddings, middle, state in self.layers.run(windows):
            states.append(state.half().cpu())
            fixed.append(self.whitening.lower(embeddings, middle).half().cpu())
        return Encoding(torch.cat(states), torch.cat(fixed), tuple(map(len, windows)))
