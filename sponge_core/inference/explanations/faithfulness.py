"""Measuring whether the highlighted words matter more to the model than other words do."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sponge_core.evaluation.probabilities import probabilities
from sponge_core.inference.explanations.explainer import NoteEvidence
from sponge_core.inference.explanations.highlights import mask_words
from sponge_core.inference.scores import Encode
from sponge_core.model.sponge import Sponge
from sponge_core.progress import Progress, silent, track


def probability_drops(
    model: Sponge,
    texts: Sequence[str],
    head: str | None,
    encode: Encode,
    progress: Progress = silent,
) -> NDArray[np.float64]:
    """Return how far masking lowers the probability of each note's likeliest category.

    The two columns of `[notes, 2]` mask its highlighted words, and as many words drawn at random.
    """
    random = np.random.default_rng(0)
    drops = np.zeros((len(texts), 2))
    for row, text in enumerate(track(texts, "scoring masked notes", progress)):
        note = NoteEvidence(model, text, head, encode(text))
        (category,) = note.likeliest(1)
        chosen = [(word.start, word.end) for word in note.highlights(category)]
        drawn = [note.words[n] for n in random.permutation(len(note.words))[: len(chosen)]]
        after = (NoteEvidence(model, mask_words(text, spans), head) for spans in (chosen, drawn))
        chances = probabilities(np.array([version.logits[category] for version in (note, *after)]))
        drops[row] = chances[0] - chances[1:]
    return drops
