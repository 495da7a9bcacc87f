"""A model's logits for many notes, read with one head or with Hydra."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sponge_core.backbone.encoder import Encoding
from sponge_core.model.scorer import NoteScorer
from sponge_core.model.sponge import Sponge
from sponge_core.progress import Progress, silent, track


@dataclass(frozen=True)
class Scores:
    logits: NDArray[np.float32]
    """`[notes, categories]`"""
    wins: list[int]
    """How many notes each input subnetwork won."""
    prototype_wins: list[int]
    """How many pairs of a note and a category each γ won, in whichever head."""


def score_notes(
    model: Sponge,
    texts: Sequence[str],
    heads: Collection[str | None],
    encode: Callable[[str], Encoding],
    progress: Progress = silent,
    task: str = "scoring",
) -> dict[str | None, Scores]:
    """Scores with each of `heads`, where None is Hydra."""
    prototypes = model.settings.prototypes
    results = {
        head: Scores(
            np.empty((len(texts), len(model.labels)), dtype=np.float32),
            [0] * model.settings.subnetworks,
            [0] * prototypes,
        )
        for head in heads
    }
    for row, text in enumerate(track(texts, task, progress)):
        contest = NoteScorer(model, encode(text))
        for head, scores in results.items():
            logits, subnetwork, outputs = contest.verdict(head)
            scores.logits[row] = logits.cpu().numpy()
            scores.wins[subnetwork] += 1
            for output in range(prototypes):
                scores.prototype_wins[output] += int((outputs % prototypes == output).sum())
    return results
