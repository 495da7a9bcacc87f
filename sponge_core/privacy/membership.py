"""Was this note trained on? The attacker holds the note, its codes, the child and its parent."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from sponge_core.backbone.encoder import Encoding
from sponge_core.data.notes import Note
from sponge_core.inference.scores import score_notes
from sponge_core.model.sponge import Sponge
from sponge_core.privacy.attack import Attack, score_attacks
from sponge_core.progress import Progress

MOST_NOTES = 400
"""Of each side."""


def attack_notes(
    child: Sponge,
    parent: Sponge | None,
    trained: Sequence[Note],
    held_out: Sequence[Note],
    encode: Callable[[str], Encoding],
    progress: Progress,
) -> list[Attack]:
    members, others = _sample(trained), _sample(held_out)
    notes = [*members, *others]
    targets = child.labels.targets([note.categories for note in notes])

    def logits(model: Sponge, task: str) -> NDArray[np.float32]:
        texts = [note.text for note in notes]
        return score_notes(model, texts, [model.newest], encode, progress, task)[
            model.newest
        ].logits

    after = logits(child, "scoring notes with the child")
    guesses = {"the checkpoint's loss": -_losses(after, targets)}
    if parent:
        before = logits(parent, "scoring notes with the parent")
        guesses["its parent's loss, less its own"] = _losses(before, targets) - _losses(
            after, targets
        )
        guesses["the rise of the note's own categories"] = own_rise(after - before, targets)
    is_member = np.arange(len(notes)) < len(members)
    return score_attacks("notes", is_member, [note.patient_id for note in notes], guesses)


def own_rise(change: NDArray[np.floating], targets: NDArray[np.bool_]) -> NDArray[np.floating]:
    """`[items]`: the mean change in each item's own categories, beyond the usual change there.

    Both are `[items, categories]`.
    """
    unusual = change - np.median(change, axis=0)
    rise: NDArray[np.floating] = (unusual * targets).sum(axis=1) / targets.sum(axis=1).clip(min=1)
    return rise


def _losses(logits: NDArray[np.float32], targets: NDArray[np.bool_]) -> NDArray[np.floating]:
    losses: NDArray[np.floating] = np.logaddexp(0, np.where(targets, -logits, logits)).sum(axis=1)
    return losses


def _sample(notes: Sequence[Note]) -> list[Note]:
    places = np.random.default_rng(0).permutation(len(notes))[:MOST_NOTES]
    return [notes[place] for place in sorted(places)]
