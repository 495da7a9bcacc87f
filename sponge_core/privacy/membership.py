"""The membership attack on notes: was this note trained on?"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sponge_core.data.notes import Note
from sponge_core.inference.scores import Encode, newest_head_logits
from sponge_core.model.sponge import Sponge
from sponge_core.privacy.attack import Attack, score_attacks
from sponge_core.progress import Progress

_MOST_NOTES_PER_SIDE = 400


def attack_notes(
    child: Sponge,
    parent: Sponge | None,
    trained: Sequence[Note],
    held_out: Sequence[Note],
    encode: Encode,
    progress: Progress,
) -> list[Attack]:
    """Tell trained from held-out notes, given their codes, a checkpoint and perhaps its parent."""
    members = _sample(trained)
    notes = members + _sample(held_out)
    texts = [note.text for note in notes]
    targets = child.labels.targets([note.categories for note in notes])
    after = newest_head_logits(child, texts, encode, progress, "scoring notes with the child")
    losses = _losses(after, targets)
    guesses = {"the checkpoint's loss": -losses}
    if parent:
        task = "scoring notes with the parent"
        before = newest_head_logits(parent, texts, encode, progress, task)
        guesses["its parent's loss, less its own"] = _losses(before, targets) - losses
        guesses["the rise of the note's own categories"] = target_rise(after - before, targets)
    is_member = np.arange(len(notes)) < len(members)
    return score_attacks("notes", is_member, [note.patient_id for note in notes], guesses)


def target_rise(change: NDArray[np.floating], targets: NDArray[np.bool_]) -> NDArray[np.floating]:
    """Average, over each row's true categories, how far its logits' change exceeds the median."""
    unusual = change - np.median(change, axis=0)
    return np.asarray((unusual * targets).sum(axis=1) / targets.sum(axis=1).clip(min=1))


def _losses(logits: NDArray[np.float32], targets: NDArray[np.bool_]) -> NDArray[np.floating]:
    """Return each note's binary cross-entropy, summed over the categories."""
    return np.asarray(np.logaddexp(0, np.where(targets, -logits, logits)).sum(axis=1))


def _sample(notes: Sequence[Note]) -> list[Note]:
    places = np.random.default_rng(0).permutation(len(notes))[:_MOST_NOTES_PER_SIDE]
    return [notes[place] for place in sorted(places)]
