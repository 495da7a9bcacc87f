"""Reading a long note one section at a time, so that its memory stays small. No token is left out.

The scores are those of reading the note whole, up to rounding. `Encoder.is_long` says which notes
are long.
"""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from sponge_core.backbone.encoder import Encoding
from sponge_core.model.heads.base import Head
from sponge_core.model.routing import voting_tokens
from sponge_core.model.subnetworks import InputSubnetworks


class LongNote:
    """The `tokens` of a long note's encoding, as the input subnetworks `inputs` see them."""

    def __init__(self, inputs: InputSubnetworks, encoding: Encoding, tokens: Tensor) -> None:
        self._inputs, self._encoding, self._tokens = inputs, encoding, tokens
        self._subnetwork: int | None = None
        self._vectors = torch.empty(0)

    def routing_sample(self) -> Tensor:
        """Return ψ `[subnetworks, tokens, width]` of an even sample of the note's tokens."""
        encoder, sample = self._inputs.encoder, voting_tokens(self._tokens, voter_count=1)
        vectors = [
            self._inputs.all_token_vectors(encoder.complete(section), tokens)
            for section, tokens in self._encoding.sections(sample)
        ]
        return torch.cat(vectors, dim=1)

    @torch.no_grad()
    def distances(self, head: Head, subnetwork: int) -> Tensor:
        """Return the note's distances `[Γ, categories]` from the prototypes of `head`."""
        rows = head.every_row(head.every_category)
        pools = (head.pool(psi, rows.flatten()) for psi in self._sections(head, subnetwork))
        return head.distance_of_pools(pools, rows.flatten()).view(rows.shape)

    @torch.no_grad()
    def saliency(self, head: Head, subnetwork: int, row: int) -> Tensor:
        """Return how much each token speaks for `row` of `head`."""
        return head.saliency_of_sections(self._sections(head, subnetwork), row)

    def training_logits(self, head: Head, subnetwork: int, rows: Tensor) -> Tensor:
        """Return the logits of `rows`, with gradients. The backward pass reads the note again."""

        def pool(section: Encoding, tokens: Tensor) -> Tensor:
            psi = self._token_vectors(section, tokens, subnetwork)
            return head.pool(head.apply_lens(psi), rows)

        self._subnetwork, self._vectors = None, torch.empty(0)
        sections = self._encoding.sections(self._tokens)
        pools = (checkpoint(pool, *section, use_reentrant=False) for section in sections)
        return head.logits(head.distance_of_pools(pools, rows), rows)

    def _sections(self, head: Head, subnetwork: int) -> Iterator[Tensor]:
        """Yield each section's ψ `[tokens, width]`, through the lens of `head`."""
        if subnetwork != self._subnetwork:
            self._read(subnetwork)
        for psi in self._vectors.split(Encoding.SECTION_TOKENS):
            yield head.apply_lens(psi.float())

    def _read(self, subnetwork: int) -> None:
        """Keep one subnetwork's ψ in half precision, so that all heads share one reading."""
        shape = (len(self._tokens), self._inputs.width)
        self._vectors = torch.empty(shape, dtype=torch.half, device=self._inputs.device)
        self._subnetwork, done = subnetwork, 0
        for section, tokens in self._encoding.sections(self._tokens):
            vectors = self._token_vectors(section, tokens, subnetwork)
            self._vectors[done : done + len(tokens)] = vectors
            done += len(tokens)

    def _token_vectors(self, section: Encoding, tokens: Tensor, subnetwork: int) -> Tensor:
        encoding = self._inputs.encoder.complete(section)
        return self._inputs.token_vectors(encoding, tokens, subnetwork)
