"""From a text to its `Encoding`: all of the model's work on it that training does not change."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from sponge_core.backbone.frozen_layers import FrozenLayers
from sponge_core.backbone.tokenization import Window
from sponge_core.tensor_files import tensors_to_bytes

# A small label space has too few tokens to span every dimension; noise there must not be blown up.
_VARIANCE_FLOOR = 0.1
# A note with more tokens is long. Running the whole backbone takes far more memory for each token.
_MOST_CACHED_TOKENS, _MOST_UNCACHED_TOKENS = 32_768, 8_192


@dataclass(frozen=True)
class Encoding:
    """The tokens of one or more windows after the frozen layers, end to end, in half precision.

    `state` `[tokens, hidden]` is what the lowest adapter takes in. `fixed` `[tokens, dimensions]`
    is the share of the whitened features that comes from layers below the adapters. `windows` gives
    each window's length, counting the special token at either end. If no layer is cached, or the
    note is long, `state` is the tokens' ids, and `fixed` has no columns.
    """

    SECTION_TOKENS: ClassVar[int] = 1024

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

    def sections(self, tokens: Tensor) -> Iterator[tuple["Encoding", Tensor]]:
        """Yield the windows that hold the positions `tokens`, about `SECTION_TOKENS` at a time.

        With each section come the positions of those tokens in it.
        """
        lengths = torch.tensor(self.windows)
        ends = lengths.cumsum(0)
        is_wanted = torch.zeros(len(self.state), dtype=torch.bool).index_fill_(0, tokens, True)
        needed = torch.bucketize(tokens.contiguous(), ends, right=True).unique_consecutive()
        section_of = (lengths[needed].cumsum(0) - 1) // self.SECTION_TOKENS
        for windows in needed.split(section_of.unique(return_counts=True)[1].tolist()):
            sizes = tuple(lengths[windows].tolist())
            bounds = zip(ends[windows].tolist(), sizes, strict=True)
            places = torch.cat([torch.arange(end - size, end) for end, size in bounds])
            section = Encoding(self.state[places], self.fixed[places], sizes)
            yield section, is_wanted[places].nonzero()[:, 0]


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
        """Encode a note, cut into windows. A long one stays token ids, to `complete` later."""
        windows = self.tokenizer.windows_of_note(text)
        return ids if self.is_long(ids := _token_ids(windows)) else self._encode(windows)

    def is_long(self, encoding: Encoding) -> bool:
        """Return whether a note has too many tokens to go through the model at once."""
        most = _MOST_UNCACHED_TOKENS if self.whitening is None else _MOST_CACHED_TOKENS
        return len(encoding.state) > most

    def complete(self, encoding: Encoding) -> Encoding:
        """Run the cached layers on an encoding that is still token ids."""
        if encoding.state.is_floating_point():
            return encoding
        return self._encode([ids.tolist() for ids in encoding.state.split(encoding.windows)])

    def titles(self, titles: Sequence[str]) -> Encoding:
        """Encode titles, as one window each."""
        return self._encode(self.tokenizer.windows_of_titles(titles))

    def _encode(self, windows: Sequence[Window]) -> Encoding:
        if self.whitening is None:
            return _token_ids(windows)
        states, fixed = [], []
        for embeddings, middle, state in self.layers.run(windows):
            states.append(state.half().cpu())
            fixed.append(self.whitening.lower(embeddings, middle).half().cpu())
        return Encoding(torch.cat(states), torch.cat(fixed), tuple(map(len, windows)))


def _token_ids(windows: Sequence[Window]) -> Encoding:
    ids = torch.tensor([*chain(*windows)], dtype=torch.int32)
    return Encoding(ids, torch.empty(len(ids), 0), tuple(map(len, windows)))


def _norm_and_join(*layers: Tensor) -> Tensor:
    return torch.cat([functional.layer_norm(layer, layer.shape[-1:]) for layer in layers], dim=-1)
