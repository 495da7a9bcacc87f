"""A genesis from an earlier model, with rows for further categories."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from sponge_core.model.files import ModelFiles
from sponge_core.model.heads.base import Head
from sponge_core.model.sponge import Sponge
from sponge_core.progress import Progress, silent
from sponge_core.training.genesis import GenesisBuilder, on_cached_layers, start_rows
from sponge_core.training.pseudo_notes import PseudoNotes


@dataclass(frozen=True)
class ExpandedGenesisBuilder(GenesisBuilder):
    earlier: ModelFiles

    def obtain(self, progress: Progress = silent) -> ModelFiles:
        """Notes have shaped it, so it stays out of the user's cache."""
        return self.build(progress).to_files()

    def build(self, progress: Progress = silent) -> Sponge:
        """Every head keeps its rows bit for bit, and a new category starts from its titles."""
        model = Sponge.from_files(replace(self.earlier, settings=self.settings))
        kept = [self.labels.rows[category] for category in model.labels.titles]
        added = sorted(set(range(len(self.labels))) - set(kept))
        model.labels, model.titles = self.labels, self.titles
        learner, random = on_cached_layers(model), np.random.default_rng(self.seed)
        pseudo_notes = PseudoNotes(learner, progress)
        for name, old in model.heads.items():
            head = model.heads[name] = _widened(old, model.blank_head(), kept)
            start_rows(head, added, learner, pseudo_notes, random)
        return model


@torch.no_grad()
def _widened(old: Head, new: Head, kept: list[int]) -> Head:
    """A new category gets the lowest bias: the head's site has had no note of it."""
    places = new.every_category[kept]
    for wide, narrow in zip(new.matrices, old.matrices, strict=True):
        wide[new.every_row(places).flatten()] = narrow
    new.bias.fill_(old.bias.min())[places] = old.bias
    by_category = [old.bias, *old.matrices]
    others = {
        name: tensor
        for name, tensor in old.state_dict(keep_vars=True).items()
        if all(tensor is not one for one in by_category)
    }
    new.load_state_dict(others, strict=False)
    return new
