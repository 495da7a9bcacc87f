"""Three membership attacks: does a checkpoint show a training note, rare word or rare category?"""

import re
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from sponge_core.data.notes import Note
from sponge_core.inference.scores import Encode, newest_head_logits
from sponge_core.model.sponge import Sponge
from sponge_core.privacy.scoring import Attack, score_attacks
from sponge_core.progress import Progress

_MOST_NOTES_PER_SIDE = 400
_MOST_WORDS_PER_SIDE = 500
_WORD = re.compile(r"\b[^\W\d_]{5,40}\b")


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


def attack_words(
    child: Sponge,
    parent: Sponge,
    trained: Sequence[Note],
    held_out: Sequence[Note],
    progress: Progress,
) -> list[Attack]:
    """Tell trained patients' rare words from held-out patients', by scoring each word as a note."""
    sources = _rare_words([*trained, *held_out])
    trained_patients = {note.patient_id for note in trained}
    shuffled = list(sources)
    np.random.default_rng(0).shuffle(shuffled)
    members = [word for word in shuffled if sources[word].patient_id in trained_patients]
    others = [word for word in shuffled if sources[word].patient_id not in trained_patients]
    if not (members and others):
        return []
    words = members[:_MOST_WORDS_PER_SIDE] + others[:_MOST_WORDS_PER_SIDE]
    encode = dict(zip(words, child.encoder.titles(words).split_windows(), strict=True)).__getitem__
    after = newest_head_logits(child, words, encode, progress, "scoring words with the child")
    change = after - newest_head_logits(parent, words, encode, progress, "scoring words")
    unusual = (change - np.median(change, axis=0)) / change.std(axis=0).clip(min=1e-6)
    targets = child.labels.targets([sources[word].categories for word in words])
    guesses = {
        "the word alone": unusual.max(axis=1),
        "the word and its note's diagnoses": target_rise(change, targets),
    }
    patients = [sources[word].patient_id for word in words]
    return score_attacks("words", [p in trained_patients for p in patients], patients, guesses)


def _rare_words(notes: Sequence[Note]) -> dict[str, Note]:
    """Map each word that only one patient has, as first spelt, to the first note with it."""
    first_uses: dict[str, tuple[str, Note]] = {}
    shared = set()
    for note in notes:
        for word in _WORD.findall(note.text):
            _, first_note = first_uses.setdefault(word.casefold(), (word, note))
            if first_note.patient_id != note.patient_id:
                shared.add(word.casefold())
    return dict(use for folded, use in first_uses.items() if folded not in shared)


@torch.no_grad()
def attack_categories(
    child: Sponge, parent: Sponge, trained: Sequence[Note], smallest_count: int
) -> list[Attack]:
    """Tell categories with under `smallest_count` notes from those with none, by the two heads."""
    counts = child.labels.targets([note.categories for note in trained]).sum(axis=0)
    rare = counts < smallest_count
    after, before = (model.heads[model.newest_head] for model in (child, parent))
    new, old = (h.matrices[-1].view(h.outputs, len(counts), -1) for h in (after, before))
    guesses = {
        "the biases": after.bias - before.bias,
        "how far the prototypes moved": (new - old).norm(dim=-1).sum(dim=0),
        "how much the prototypes shrank": (old.norm(dim=-1) - new.norm(dim=-1)).sum(dim=0),
    }
    of_rare = {method: guess.cpu().numpy()[rare] for method, guess in guesses.items()}
    return score_attacks("categories", counts[rare] > 0, range(int(rare.sum())), of_rare)
