"""Scoring one note or many with a trained model, by one head or all heads together (Hydra)."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sponge_core.backbone.encoder import Encoding
from sponge_core.model.sponge import NoteInput, NoteScores, Sponge
from sponge_core.progress import Progress, silent, track

Encode = Callable[[str], Encoding]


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


@dataclass(frozen=True)
class Scores:
    """The logits `[notes, categories]` of one choice of head, and which subnetworks won."""

    logits: NDArray[np.float32]
    wins: list[int]
    """How many notes each input subnetwork won."""
    prototype_wins: list[int]
    """How many pairs of a note and a category each output subnetwork won, in whichever head."""


def score_notes(
    model: Sponge,
    texts: Sequence[str],
    heads: Collection[str | None],
    encode: Encode,
    progress: Progress = silent,
    task: str = "scoring",
) -> dict[str | None, Scores]:
    """Score the notes with each of `heads`, where None stands for Hydra."""
    prototypes = model.settings.prototypes
    shape = (len(texts), len(model.labels))
    results = {
        head: Scores(np.empty(shape, np.float32), [0] * len(model.inputs), [0] * prototypes)
        for head in heads
    }
    for row, text in enumerate(track(texts, task, progress)):
        scorer = NoteScorer(model, encode(text))
        for head, scores in results.items():
            note = scorer.score(head)
            scores.logits[row] = note.logits.cpu().numpy()
            scores.wins[note.subnetwork] += 1
            for output in range(prototypes):
                scores.prototype_wins[output] += int((note.outputs % prototypes == output).sum())
    return results


def newest_head_logits(
    model: Sponge, texts: Sequence[str], encode: Encode, progress: Progress, task: str
) -> NDArray[np.float32]:
    """Return the logits `[texts, categories]` of the head that was trained last."""
    head = model.newest_head
    return score_notes(model, texts, [head], encode, progress, task)[head].logits
