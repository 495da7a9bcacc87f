"""The attack on rare categories: does a head show that its clinic has any note of a category?"""

from collections.abc import Sequence

import torch

from sponge_core.data.notes import Note
from sponge_core.model.sponge import Sponge
from sponge_core.privacy.attack import Attack, score_attacks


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
