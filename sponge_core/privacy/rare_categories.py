"""Has the site any note of this rare category? The attacker holds only the two heads."""

from collections.abc import Sequence

import torch

from sponge_core.data.notes import Note
from sponge_core.model.sponge import Sponge
from sponge_core.privacy.attack import Attack, score_attacks


@torch.no_grad()
def attack_categories(
    child: Sponge, parent: Sponge, trained: Sequence[Note], smallest_count: int
) -> list[Attack]:
    """Members have some notes, but fewer than `smallest_count`. The others have none."""
    counts = child.labels.targets([note.categories for note in trained]).sum(axis=0)
    rare = counts < smallest_count
    after, before = (model.heads[model.newest] for model in (child, parent))
    new, old = (h.matrices[-1].view(h.outputs, len(counts), -1) for h in (after, before))
    guesses = {
        "the biases": after.bias - before.bias,
        "how far the prototypes moved": (new - old).norm(dim=-1).sum(dim=0),
        "how much the prototypes shrank": (old.norm(dim=-1) - new.norm(dim=-1)).sum(dim=0),
    }
    found = {method: guess.cpu().numpy()[rare] for method, guess in guesses.items()}
    return score_attacks("categories", counts[rare] > 0, range(int(rare.sum())), found)
