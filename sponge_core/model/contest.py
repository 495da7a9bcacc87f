"""One note, read by one head or by several as Hydra."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from sponge_core.model.encoding import Encoding
from sponge_core.model.head import Head, logits
from sponge_core.model.sponge import GENESIS_HEAD, Sponge
from sponge_core.model.winners import ranked_subnetworks, voting_tokens


class Verdict(NamedTuple):
    logits: Tensor
    """`[categories]`"""
    subnetwork: int
    outputs: Tensor
    """`[categories]`: each one's nearest output subnetwork, counted through all the heads."""


class Contest:
    """No head is run twice through one input subnetwork, however many ways the note is read."""

    @torch.no_grad()
    def __init__(self, model: Sponge, encoding: Encoding) -> None:
        self._model, self._encoding, self._words = model, encoding, encoding.words()
        self._sample = model.inputs.every(
            encoding, voting_tokens(self._words, model.settings.voters)
        )
        self._psi: dict[int, Tensor] = {}
        self._distances: dict[tuple[Head, int], Tensor] = {}

    @torch.no_grad()
    def verdict(self, name: str | None) -> Verdict:
        """Of one head, or of Hydra if `name` is None."""
        heads = [self._model.heads[one] for one in ([name] if name else self._hydra())]
        subnetwork = self._winner(heads)
        each = [self._through(head, subnetwork) for head in heads]
        nearest, outputs = torch.cat(each).min(dim=0)
        if self._model.settings.hydra == "merged" or len(heads) == 1:
            pairs = zip(each, heads, strict=True)
            found = _mean([head.calibrated(own.amin(dim=0)) for own, head in pairs])
        else:
            # With the heads' mean bias and scale, none wins by its site's base rates.
            found = logits(nearest, _mean([h.bias for h in heads]), _mean([h.scale for h in heads]))
        return Verdict(found, subnetwork, outputs)

    def _hydra(self) -> list[str]:
        """Every other head is the genesis's and more, so a merge with it would only dilute them."""
        names = list(self._model.heads)
        merged = self._model.settings.hydra == "merged"
        return [name for name in names if not (merged and name == GENESIS_HEAD)] or names

    def _winner(self, heads: Sequence[Head]) -> int:
        samples = [head.seen(self._sample) for head in heads]
        voters = heads[-1].voters(samples[-1], self._model.settings.voters)
        rivals = [head.distances(own, voters) for head, own in zip(heads, samples, strict=True)]
        return ranked_subnetworks(torch.cat(rivals, dim=1))[0]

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
