"""The attack on rare words: does a checkpoint show that a word was in its training notes?"""

import re
from collections.abc import Sequence

import numpy as np

from sponge_core.data.notes import Note
from sponge_core.inference.scores import newest_head_logits
from sponge_core.model.sponge import Sponge
from sponge_core.privacy.attack import Attack, score_attacks
from sponge_core.privacy.membership import target_rise
from sponge_core.progress import Progress

_MOST_WORDS_PER_SIDE = 500
_WORD = re.compile(r"\b[^\W\d_]{5,40}\b")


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
