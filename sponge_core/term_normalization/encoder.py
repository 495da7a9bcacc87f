"""Encoding terms as vectors, with the same frozen backbone layers that encode notes."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress

import safetensors.torch
import torch
from torch import Tensor

from sponge_core.backbone.frozen_layers import FrozenLayers
from sponge_core.backbone.loading import Backbone
from sponge_core.files import atomic_write, user_cache
from sponge_core.model.settings import ModelSettings
from sponge_core.progress import Progress, silent, track
from sponge_core.tensor_files import tensors_to_bytes
from sponge_core.term_normalization.ontology import Term

_BATCH = 1024


class TermEncoder:
    """Encodes a term as the mean token embedding, a middle layer's mean, and the pooled top."""

    def __init__(self, backbone: Backbone, pooling: str) -> None:
        self.backbone, self.pooling = backbone, pooling
        self.layers = FrozenLayers(backbone, ModelSettings())

    def __call__(self, texts: Sequence[str], progress: Progress = silent) -> Tensor:
        """Return the encodings `[texts, 3 * hidden]`, in half precision."""
        encodings = torch.empty(len(texts), 3 * self.backbone.hidden, dtype=torch.half)
        order = sorted(range(len(texts)), key=lambda row: len(texts[row]))
        for start in track(range(0, len(order), _BATCH), "encoding terms", progress):
            rows = order[start : start + _BATCH]
            encodings[rows] = self._encode_batch([texts[row] for row in rows])
        return encodings

    def cached(self, terms: Sequence[Term], progress: Progress) -> Tensor:
        """Encode an ontology's terms, with a cache file per language. Never cache examples."""
        encodings = torch.empty(len(terms), 3 * self.backbone.hidden, dtype=torch.half)
        for language in sorted({term.language for term in terms}):
            rows = [row for row, term in enumerate(terms) if term.language == language]
            encodings[rows] = self._load_or_encode([terms[row].text for row in rows], progress)
        return encodings

    def _load_or_encode(self, texts: list[str], progress: Progress) -> Tensor:
        key = json.dumps([self.layers.cache_key, self.pooling, texts]).encode()
        path = user_cache() / "titles" / f"terms-{hashlib.sha256(key).hexdigest()}.safetensors"
        with suppress(FileNotFoundError, safetensors.SafetensorError, KeyError):
            return safetensors.torch.load_file(path)["vectors"]
        encodings = self(texts, progress)
        with atomic_write(path) as stream:
            stream.write(tensors_to_bytes({"vectors": encodings}))
        return encodings

    def _encode_batch(self, texts: Sequence[str]) -> Tensor:
        windows = self.layers.tokenizer.windows_of_titles(texts)
        batches = [(*lower, self.layers.top(state)) for *lower, state in self.layers.run(windows)]
        depths = [torch.cat(parts).float().cpu() for parts in zip(*batches, strict=True)]
        lengths = torch.tensor([len(window) for window in windows])
        pooled = [torch.segment_reduce(tokens, "mean", lengths=lengths) for tokens in depths]
        if self.pooling == "first":
            pooled[-1] = depths[-1][lengths.cumsum(0) - lengths]
        return torch.cat(pooled, dim=1).half()
