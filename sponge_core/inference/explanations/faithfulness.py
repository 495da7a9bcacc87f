"""Do the highlighted words matter more to the model than others do?"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from sponge_core.backbone.encoder import Encoding
from sponge_core.evaluation.probabilities import probabilities
from sponge_core.inference.explanations.explainer import NoteEvidence
from sponge_core.inference.explanations.highlights import masked
from sponge_core.model.sponge import Sponge
from sponge_core.progress import Progress, silent, track


def probability_drops(
    model: Sponge,
    texts: Sequence[str],
    head: str | None,
    encode: Callable[[str], Encoding],
    progress: Progress = silent,
) -> NDArray[np.float64]:
    """`[notes, 2]`: how far the probability of each note's likeliest category falls.

    First with its highlighted words masked, and then with as many words drawn at random.
    """
    random, found = np.random.default_rng(0), np.zeros((len(texts), 2))
    for row, text in enumerate(track(texts, "scoring masked notes", progress)):
        note = NoteEvidence(model, text, head, encode(text))
        (category,) = note.likeliest(1)
        chosen = [(one.start, one.end) for one in note.evidence(category)[1]]
        drawn = [note.words[one] for one in random.permutation(len(note.words))[: len(chosen)]]
        after = (NoteEvidence(model, masked(text, spans), head) for spans in (chosen, drawn))
        chances = probabilities(np.array([one.logits[category] for one in (note, *after)]))
        found[row] = chances[0] - chances[1:]
    return found
