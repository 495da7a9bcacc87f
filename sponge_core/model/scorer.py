"""Questions about one note for a trained model, all answered by `Sponge.forward`."""

import torch
from torch import Tensor

from sponge_core.backbone.encoder import Encoding
from sponge_core.model.sponge import NoteInput, NoteScores, Sponge


class NoteScorer:
    """Scores one note with one head or with all heads (Hydra), caching the distances."""

    def __init__(self, model: Sponge, encoding: Encoding) -> None:
        self._model = model
        self.note = NoteInput(encoding)

    def score(self, name: str | None) -> NoteScores:
        """Score the note with the head `name`, or with Hydra for None."""
        return self._model.forward(self.note, list(self._model.heads_to_score(name).values()))

    @torch.no_grad()
    def by_rank(self, name: str) -> Tensor:
        """Return the logits `[Γ * subnetworks, categories]` of the winners and of every loser.

        Rows run through the input subnetworks from best to worst with each category's nearest
        prototype, then again with its second nearest, and so on.
        """
        model, head = self._model, self._model.heads[name]
        ranking = model.route(self.note, [head])
        distances = [model.forward(self.note, [head], subnetwork=s).distances for s in ranking]
        return head.calibrated(torch.stack(distances, dim=1).sort(dim=0).values).flatten(0, 1)
