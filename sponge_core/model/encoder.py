"""Text to `Encoding`. A note is encoded alone, so no other note can change its result."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from itertools import chain

import torch

from sponge_core.model.cutter import Cutter, Window
from sponge_core.model.encoding import Encoding
from sponge_core.model.frozen import FrozenLayers
from sponge_core.model.tensors import to_bytes
from sponge_core.model.whitening import Whitening


class Encoder:
    """For a model that runs the whole backbone at every step: it only cuts a text into tokens."""

    def __init__(self, cutter: Cutter) -> None:
        self.cutter = cutter

    @cached_property
    def fingerprint(self) -> str:
        """A digest of everything but the text and `most_tokens` that an encoding depends on."""
        return hashlib.sha256(self._described()).hexdigest()

    def note(self, text: str) -> Encoding:
        return self._encode(self.cutter.windows_of_note(text))

    def titles(self, titles: Sequence[str]) -> Encoding:
        """One window for each title, in their order."""
        return self._encode(self.cutter.windows_of_titles(titles))

    def _described(self) -> bytes:
        return repr(self.cutter.facts).encode()

    def _encode(self, windows: Sequence[Window]) -> Encoding:
        ids = torch.tensor([*chain(*windows)], dtype=torch.int32)
        return Encoding(ids, torch.empty(len(ids), 0), tuple(map(len, windows)))


class FrozenEncoder(Encoder):
    """It runs the frozen layers too."""

    def __init__(self, layers: FrozenLayers, whitening: Whitening) -> None:
        super().__init__(layers.cutter)
        self.layers = layers
        self.whitening = whitening

    def _described(self) -> bytes:
        return repr(self.layers.facts).encode() + to_bytes(self.whitening.state_dict())

    def _encode(self, windows: Sequence[Window]) -> Encoding:
        states, fixed = [], []
        for embeddings, middle, state in self.layers.run(windows):
            states.append(state.half().cpu())
            fixed.append(self.whitening.lower(embeddings, middle).half().cpu())
        return Encoding(torch.cat(states), torch.cat(fixed), tuple(map(len, windows)))
