"""Can a rare word be read from the update? The attacker tries candidate words, each as a note."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from sponge_core.data.notes import Note
from sponge_core.inference.scores import score_notes
from sponge_core.model.sponge import Sponge
from sponge_core.privacy.attack import Attack, score_attacks
from sponge_core.privacy.membership import own_rise
from sponge_core.progress import Progress

MOST_WORDS = 500
"""Of each side."""

_WORD = re.compile(r"\b[^\W\d_]{5,40}\b")


def attack_words(
    child: Sponge,
    parent: Sponge,
    trained: Sequence[Note],
    held_out: Sequence[Note],
    progress: Progress,
) -> list[Attack]:
    """A rare word is one patient's alone. Those of held-out patients stand for words not seen."""
    sources = _rare_words([*trained, *held_out])
    seen = {note.patient_id for note in trained}
    shuffled = [
        list(sources)[place] for place in np.random.default_rng(0).permutation(len(sources))
    ]
    members = [word for word in shuffled if sources[word].patient_id in seen][:MOST_WORDS]
    others = [word for word in shuffled if sources[word].patient_id not in seen][:MOST_WORDS]
    if not (members and others):
        return []
    words = [*members, *others]
    encodings = dict(zip(words, child.encoder.titles(words).apart(), strict=True))
    after, before = (
        score_notes(one, words, [one.newest], encodings.__getitem__, progress, task)[
            one.newest
        ].logits
        for one, task in ((child, "scoring words with the child"), (parent, "scoring words"))
    )
    change = after - before
    unusual = (change - np.median(change, axis=0)) / change.std(axis=0).clip(min=1e-6)
    targets = child.labels.targets([sources[word].categories for word in words])
    guesses = {
        "the word alone": unusual.max(axis=1),
        "the word and its note's diagnoses": own_rise(change, targets),
    }
    patients = [sources[word].patient_id for word in words]
    return score_attacks("words", np.arange(len(words)) < len(members), patients, guesses)


def _rare_words(notes: Sequence[Note]) -> dict[str, Note]:
    """Each as it is first spelt, with the note that it stands in."""
    first: dict[str, tuple[str, Note]] = {}
    patients: defaultdict[str, set[str]] = defaultdict(set)
    for note in notes:
        for word in _WORD.findall(note.text):
            first.setdefault(word.casefold(), (word, note))
            if len(own := patients[word.casefold()]) < 2:
                own.add(note.patient_id)
    return dict(found for folded, found in first.items() if len(patients[folded]) == 1)
