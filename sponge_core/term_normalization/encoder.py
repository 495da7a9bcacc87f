"""A vector for each term, from the frozen layers that also read notes."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from sponge_core.backbone.frozen_layers import FrozenLayers
from sponge_core.backbone.loading import Backbone
from sponge_core.files import atomic_write, user_cache
from sponge_core.model.settings import ModelSettings
from sponge_core.progress import Progress, silent, track
from sponge_core.tensor_files import tensors_to_bytes
from sponge_core.term_normalization.ontology import Term

_TERMS_AT_ONCE = 1024


class TermEncoder:
    def __init__(self, backbone: Backbone, pooling: str) -> None:
        self.backbone, self.pooling = backbone, pooling
        self.layers = FrozenLayers(backbone, ModelSettings())

    def __call__(self, texts: Sequence[str], progress: Progress = silent) -> Tensor:
        """`[terms, 3 * hidden]`: the embeddings' mean, a middle layer's, and the pooled top."""
        found = torch.empty(len(texts), 3 * self.backbone.hidden, dtype=torch.half)
        order = sorted(range(len(texts)), key=lambda one: len(texts[one]))
        for start in track(range(0, len(order), _TERMS_AT_ONCE), "encoding terms", progress):
            rows = order[start : start + _TERMS_AT_ONCE]
            found[rows] = self._pooled([texts[row] for row in rows])
        return found

    def public(self, terms: Sequence[Term], progress: Progress) -> Tensor:
        """The same for an ontology's terms, which the user's cache keeps, a file a language."""
        found = torch.empty(len(terms), 3 * self.backbone.hidden, dtype=torch.half)
        for language in sorted({term.language for term in terms}):
            rows = [row for row, term in enumerate(terms) if term.language == language]
            found[rows] = self._kept([terms[row].text for row in rows], progress)
        return found

    def _kept(self, texts: list[str], progress: Progress) -> Tensor:
        key = json.dumps([self.layers.facts, self.pooling, texts]).encode()
        path = user_cache() / "titles" / f"terms-{hashlib.sha256(key).hexdigest()}.safetensors"
        with suppress(FileNotFoundError, SafetensorError, KeyError):
            return safetensors.torch.load_file(path)["vectors"]
        found = self(texts, progress)
        with atomic_write(path) as stream:
            stream.write(tensors_to_bytes({"vectors": found}))
        return found

    def _pooled(self, texts: Sequence[str]) -> Tensor:
        windows = self.layers.tokenizer.windows_of_titles(texts)
        batches = [(*lower, self.layers.top(state)) for *lower, state in self.layers.run(windows)]
        *lower, top = (torch.cat(own).float().cpu() for own in zip(*batches, strict=True))
        lengths = torch.tensor([*map(len, windows)])
        means = [torch.segment_reduce(own, "mean", lengths=lengths) for own in (*lower, top)]
        if self.pooling == "first":
            means[-1] = top[lengths.cumsum(0) - lengths]
        return torch.cat(means, dim=1).half()
