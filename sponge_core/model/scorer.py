"""One note, read by one head or by several as Hydra."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from sponge_core.backbone.encoder import Encoding
from sponge_core.model.heads.base import Head, logits
from sponge_core.model.routing import ranked_subnetworks, voting_tokens
from sponge_core.model.sponge import GENESIS_HEAD, Sponge


class NoteScores(NamedTuple):
    logits: Tensor
    """`[categories]`"""
    subnetwork: int
    outputs: Tensor
    """`[categories]`: each one's nearest output subnetwork, counted through all the heads."""


class Winner(NamedTuple):
    """The way by which one category was scored."""

    head: str
    subnetwork: int
    output: int
    saliency: Tensor
    """`[words]`"""


class NoteScorer:
    """No head is run twice through one input subnetwork, however many ways the note is read."""

    def __init__(self, model: Sponge, encoding: Encoding) -> None:
        self._model, self._encoding, self._words = model, encoding, encoding.words()
        self._psi: dict[int, Tensor] = {}
        self._distances: dict[tuple[Head, int], Tensor] = {}

    @torch.no_grad()
    def verdict(self, name: str | None) -> NoteScores:
        """Of one head, or of Hydra if `name` is None."""
        heads = [self._model.heads[one] for one in self._rivals(name)]
        subnetwork = self._ranked(heads)[0]
        each = [self._through(head, subnetwork) for head in heads]
        nearest, outputs = torch.cat(each).min(dim=0)
        if self._model.settings.hydra == "merged" or len(heads) == 1:
            pairs = zip(each, heads, strict=True)
            found = _mean([head.calibrated(own.amin(dim=0)) for own, head in pairs])
        else:
            # With the heads' mean bias and scale, none wins by its site's base rates.
            found = logits(nearest, _mean([h.bias for h in heads]), _mean([h.scale for h in heads]))
        return NoteScores(found, subnetwork, outputs)

    @torch.no_grad()
    def winner(self, name: str | None, verdict: NoteScores, category: int) -> Winner:
        """In Hydra, the head is the one whose row is nearest."""
        place, output = divmod(int(verdict.outputs[category]), self._model.settings.prototypes)
        head = self._model.heads[own := self._rivals(name)[place]]
        psi, row = head.seen(self._psi[verdict.subnetwork]), output * len(head.bias) + category
        return Winner(own, verdict.subnetwork, output, head.saliency(psi, row))

    @torch.no_grad()
    def by_rank(self, name: str) -> Tensor:
        """Logits `[Γ * subnetworks, categories]`: each (t, p) with its nearest γ, and so on."""
        head = self._model.heads[name]
        each = torch.stack([self._through(head, one) for one in self._ranked([head])], dim=1)
        return head.calibrated(each.sort(dim=0).values).flatten(0, 1)

    def _rivals(self, name: str | None) -> list[str]:
        """Every other head is the genesis's and more, so a merge with it would only dilute them."""
        names = [name] if name else list(self._model.heads)
        merged = self._model.settings.hydra == "merged"
        return [one for one in names if not (merged and one == GENESIS_HEAD)] or names

    @cached_property
    def _sample(self) -> Tensor:
        tokens = voting_tokens(self._words, self._model.settings.voters)
        sample = self._model.inputs.every(self._encoding, tokens)
        if not self._model.settings.voters:
            self._psi.update(enumerate(sample))
        return sample

    def _ranked(self, heads: Sequence[Head]) -> list[int]:
        if len(self._model.inputs) == 1:
            return [0]
        samples = [head.seen(self._sample) for head in heads]
        voters = heads[-1].voters(samples[-1], self._model.settings.voters)
        rivals = [head.distances(own, voters) for head, own in zip(heads, samples, strict=True)]
        return ranked_subnetworks(torch.cat(rivals, dim=1))

    def _through(self, head: Head, subnetwork: int) -> Tensor:
        """`[Γ, categories]`"""
        if subnetwork not in self._psi:
            self._psi[subnetwork] = self._model.inputs.one(self._encoding, self._words, subnetwork)
        if (head, subnetwork) not in self._distances:
            psi = head.seen(self._psi[subnetwork])[None]
            self._distances[head, subnetwork] = head.distances(psi, head.every_category)[0]
        return self._distances[head, subnetwork]


def _mean(tensors: list[Tensor]) -> Tensor:
    return torch.stack(tensors).mean(dim=0)
