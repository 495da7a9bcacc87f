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
    """Builds a genesis from the `earlier` model, whose categories are among `labels`."""

    earlier: ModelFiles

    def load_or_build(self, progress: Progress = silent) -> ModelFiles:
        """Build the genesis. Notes have shaped it, so it stays out of the user's cache."""
        return self.build(progress).to_files()

    def build(self, progress: Progress = silent) -> Sponge:
        """Widen every head: it keeps its rows bit for bit, and new rows start from titles."""
        model = Sponge.from_files(replace(self.earlier, settings=self.settings))
        kept = [self.labels.rows[category] for category in model.labels.titles]
        added = sorted(set(range(len(self.labels))) - set(kept))
        model.labels, model.titles = self.labels, self.titles
        learner = on_cached_layers(model)
        random = np.random.default_rng(self.seed)
        pseudo_notes = PseudoNotes(learner, progress)
        for name, old in model.heads.items():
            head = model.heads[name] = _widen(old, model.blank_head(), kept)
            start_rows(head, added, learner, pseudo_notes, random)
        return model


@torch.no_grad()
def _widen(old: Head, new: Head, kept: list[int]) -> Head:
    """Copy `old` into `new`. New categories get the lowest bias, as the clinic had none of them."""
    places = new.every_category[kept]
    for wide, narrow in zip(new.matrices, old.matrices, strict=True):
        wide[new.every_row(places).flatten()] = narrow
    new.bias.fill_(old.bias.min())[places] = old.bias
    by_category = {old.bias, *old.matrices}
    tensors = old.state_dict(keep_vars=True)
    others = {name: tensor for name, tensor in tensors.items() if tensor not in by_category}
    new.load_state_dict(others, strict=False)
    return new
