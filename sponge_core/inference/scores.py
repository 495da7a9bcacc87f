"""A model's logits for many notes, from one head or from all heads together (Hydra)."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sponge_core.backbone.encoder import Encoding
from sponge_core.model.scorer import NoteScorer
from sponge_core.model.sponge import Sponge
from sponge_core.progress import Progress, silent, track

Encode = Callable[[str], Encoding]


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
