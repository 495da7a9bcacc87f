"""From a text to its `Encoding`: all of the model's work on it that training does not change."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from sponge_core.backbone.frozen_layers import FrozenLayers
from sponge_core.backbone.tokenization import Window
from sponge_core.tensor_files import tensors_to_bytes

# A small label space has too few tokens to span every dimension; noise there must not be blown up.
_VARIANCE_FLOOR = 0.1


@dataclass(frozen=True)
class Encoding:
    """The tokens of one or more windows after the frozen layers, end to end, in half precision.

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
        """Return one encoding that holds the windows of all `parts`, in order."""
        return cls(
            torch.cat([part.state for part in parts]),
            torch.cat([part.fixed for part in parts]),
            tuple(length for part in parts for length in part.windows),
        )

    def split_windows(self) -> list["Encoding"]:
        """Return an encoding of each window, without copying."""
        pieces = zip(self.state.split(self.windows), self.fixed.split(self.windows), strict=True)
        return [Encoding(state, fixed, (len(state),)) for state, fixed in pieces]

    def text_tokens(self) -> Tensor:
        """Return the positions of all tokens but the special ones that frame each window."""
        lengths = torch.tensor(self.windows)
        is_text = torch.ones(len(self.state), dtype=torch.bool)
        is_text[lengths.cumsum(0) - lengths] = is_text[lengths.cumsum(0) - 1] = False
        return is_text.nonzero()[:, 0]


class Whitening(nn.Module):
    """A frozen PCA of the embeddings, a middle layer and the top layer, scaled to unit variance.

    It is `features @ matrix + offset` in two shares that add up, so that the lower can be cached.
    """

    matrix: Tensor
    offset: Tensor

    def __init__(self, hidden: int, dimensions: int) -> None:
        super().__init__()
        self.hidden = hidden
        self.register_buffer("matrix", torch.zeros(3 * hidden, dimensions))
        self.register_buffer("offset", torch.zeros(dimensions))

    def fit(self, layers: FrozenLayers, title_batches: Iterable[Sequence[str]]) -> None:
        """Fit the PCA on the tokens of titles, as the backbone gives them with no adapter."""
        count, total = 0, torch.zeros(3 * self.hidden, dtype=torch.float64)
        products = torch.zeros(3 * self.hidden, 3 * self.hidden, dtype=torch.float64)
        for titles in title_batches:
            windows = layers.tokenizer.windows_of_titles(titles)
            batches = layers.run(windows, to_top=True)
            normed = torch.cat([_norm_and_join(*outputs) for outputs in batches])
            features = torch.cat([window[1:-1] for window in normed.split([*map(len, windows)])])
            count += len(features)
            total += features.sum(dim=0).cpu()
            products += (features.T @ features).cpu()
        mean = total / count
        variances, axes = torch.linalg.eigh(products / count - torch.outer(mean, mean))
        variances = variances.clamp(min=_VARIANCE_FLOOR * variances.mean().item())
        matrix = (axes / variances.sqrt())[:, -len(self.offset) :]
        self.load_state_dict({"matrix": matrix, "offset": -mean @ matrix})

    def lower(self, embeddings: Tensor, middle: Tensor) -> Tensor:
        """Return the share `[tokens, dimensions]` of the two frozen `[tokens, hidden]` layers."""
        return _norm_and_join(embeddings, middle) @ self.matrix[: -self.hidden] + self.offset

    def upper(self, top: Tensor) -> Tensor:
        """Return the share `[tokens, dimensions]` of the top layer, `[tokens, hidden]`."""
        return functional.layer_norm(top, (self.hidden,)) @ self.matrix[-self.hidden :]


class Encoder:
    """Encodes a text by running the frozen layers on its tokens and whitening their output.

    With no `whitening` it gives token ids, for a model that runs the whole backbone at every step.
    """

    def __init__(self, layers: FrozenLayers, whitening: Whitening | None) -> None:
        self.layers = layers
        self.tokenizer = layers.tokenizer
        self.whitening = whitening

    @cached_property
    def fingerprint(self) -> str:
        """A digest of everything but the text and `most_tokens` that an encoding depends on."""
        if self.whitening is None:
            return hashlib.sha256(repr(self.tokenizer.cache_key).encode()).hexdigest()
        key = repr(self.layers.cache_key).encode() + tensors_to_bytes(self.whitening.state_dict())
        return hashlib.sha256(key).hexdigest()

    def note(self, text: str) -> Encoding:
        """Encode a note, cut into windows."""
        return self._encode(self.tokenizer.windows_of_note(text))

    def titles(self, titles: Sequence[str]) -> Encoding:
        """Encode titles, as one window each."""
        return self._encode(self.tokenizer.windows_of_titles(titles))

    def _encode(self, windows: Sequence[Window]) -> Encoding:
        lengths = tuple(map(len, windows))
        if self.whitening is None:
            ids = torch.tensor([*chain(*windows)], dtype=torch.int32)
            return Encoding(ids, torch.empty(len(ids), 0), lengths)
        states, fixed = [], []
        for embeddings, middle, state in self.layers.run(windows):
            states.append(state.half().cpu())
            fixed.append(self.whitening.lower(embeddings, middle).half().cpu())
        return Encoding(torch.cat(states), torch.cat(fixed), lengths)


def _norm_and_join(*layers: Tensor) -> Tensor:
    return torch.cat([functional.layer_norm(layer, layer.shape[-1:]) for layer in layers], dim=-1)
