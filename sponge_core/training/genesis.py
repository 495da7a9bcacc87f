"""Building the genesis: a study's first model, pre-trained on public titles of the categories."""

import copy
import hashlib
import json
import math
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from torch import Tensor
from torch.nn import functional

from sponge_core.backbone.encoder import Encoding
from sponge_core.backbone.frozen_layers import FrozenLayers
from sponge_core.backbone.loading import Backbone
from sponge_core.codes.labels import LabelSpace
from sponge_core.codes.titles import Titles
from sponge_core.errors import InputError
from sponge_core.files import user_cache
from sponge_core.model.files import ModelFiles
from sponge_core.model.heads.base import Head
from sponge_core.model.settings import FINE_TUNING_ONLY, ModelSettings
from sponge_core.model.sponge import GENESIS_HEAD, Sponge
from sponge_core.model.subnetworks import FrozenInputs
from sponge_core.progress import Progress, silent, track
from sponge_core.training.pseudo_notes import PseudoNotes
from sponge_core.training.trainer import Trainer

# Raise this when the same settings come to give another genesis, so that no cached one is taken.
_CACHE_VERSION = 2
_WHITENING_TITLES = 4096
_WHITENING_BATCH = 256
# Titles are easier than notes. At a clinic's rates, the model would learn them by heart.
_PRETRAINING = {"head_lr": 3e-3, "bias_lr": 9e-3, "lens_lr": 0, "input_lr": 3e-4, "proximal": 0}


@dataclass(frozen=True)
class GenesisBuilder:
    """Everything that a genesis depends on, and the way to build it or take it from the cache."""

    settings: ModelSettings
    backbone: Backbone
    labels: LabelSpace
    titles: Titles
    seed: int

    @property
    def folder(self) -> Path:
        """The genesis's folder in the user's cache, named by a digest of all that it depends on."""
        key = [
            _CACHE_VERSION,
            self.settings.model_dump(exclude={"backbone", *FINE_TUNING_ONLY}),
            FrozenLayers(self.backbone, self.settings).cache_key,
            self.labels.model_dump(),
            self.titles.model_dump(),
            self.seed,
        ]
        return user_cache() / "genesis" / hashlib.sha256(json.dumps(key).encode()).hexdigest()

    def load_or_build(self, progress: Progress = silent) -> ModelFiles:
        """Return the genesis from the user's cache, or build it and store it there."""
        folder = self.folder
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            with suppress(InputError):
                pin = self.backbone.files.pin
                return replace(ModelFiles.load(folder), settings=self.settings, backbone_pin=pin)
            files = self.build(progress).to_files()
            shutil.rmtree(folder, ignore_errors=True)
            files.save(folder)
        return files

    def untrained(self) -> Sponge:
        """Return a model with the genesis's shapes and speed, but blank weights and no head."""
        return Sponge(self.settings, self.backbone, self.labels, self.titles)

    def build(self, progress: Progress = silent) -> Sponge:
        """Fit the whitening, start a head from the titles, and pre-train on pseudo-notes."""
        settings, model = self.settings.model_copy(update=_PRETRAINING), self.untrained()
        random = np.random.default_rng(self.seed)
        if settings.features == "whitened":
            _fit_whitening(model, progress)
        model.inputs.randomize(int(random.integers(2**63)))
        head = model.heads[GENESIS_HEAD] = model.blank_head()
        learner = on_cached_layers(model)
        pseudo_notes = PseudoNotes(learner, progress)
        start_rows(head, range(len(self.labels)), learner, pseudo_notes, random)
        if settings.biases:
            with torch.no_grad():
                head.bias.copy_(torch.tensor(pseudo_notes.base_rate).logit(eps=1e-3))
        trainer = Trainer(learner, head, settings.pretrain_steps, True, random, settings=settings)
        size = settings.batch_size
        for _ in track(range(settings.pretrain_steps), "ontology pre-training", progress):
            trainer.step([pseudo_notes.draw(1 / size, random) for _ in range(size)])
        return model


def _fit_whitening(model: Sponge, progress: Progress) -> None:
    titles = model.titles.distinct()
    sample = titles[:: math.ceil(len(titles) / _WHITENING_TITLES)]
    starts = track(range(0, len(sample), _WHITENING_BATCH), "fitting the whitening", progress)
    batches = (sample[start : start + _WHITENING_BATCH] for start in starts)
    model.whitening.fit(model.inputs.frozen_layers, batches)


def on_cached_layers(model: Sponge) -> Sponge:
    """Return the model if it uses cached layers, or else one that does, with its projections."""
    if model.backbone.can_cache(model.settings):
        return model
    stand_in = copy.copy(model)
    stand_in.inputs = FrozenInputs(model.backbone, model.whitening, model.settings)
    stand_in.encoder = stand_in.inputs.encoder
    stand_in.inputs.projections = model.inputs.projections
    return stand_in


@torch.no_grad()
def start_rows(
    head: Head,
    categories: Iterable[int],
    model: Sponge,
    pseudo_notes: PseudoNotes,
    random: np.random.Generator,
) -> None:
    """Start each row of `categories` at the mean of two thirds of their titles, or at random."""
    for category in categories:
        if model.settings.start == "titles":
            titles = _title_vectors(model, head, pseudo_notes.by_category[category])
            count = max(1, round(len(titles) * 2 / 3))
            shares = (random.permutation(len(titles))[:count] for _ in range(head.outputs))
            means = [titles[share.tolist()].mean(dim=0) for share in shares]
        else:
            drawn = random.standard_normal((head.outputs, model.inputs.width))
            means = list(torch.from_numpy(drawn).to(head.bias))
        rows = head.every_row(head.every_category[category : category + 1]).flatten()
        head.start(rows, torch.stack([functional.normalize(mean, dim=-1) for mean in means]))


def _title_vectors(model: Sponge, head: Head, titles: list[Encoding]) -> Tensor:
    """Return each title's mean token vector, `[titles, width]`."""
    joined = Encoding.join(titles)
    psi = model.inputs.all_token_vectors(joined, joined.text_tokens()).mean(dim=0)
    # A new lens is the identity, and going through it would only change the last bits.
    moved = head.lens is not None and not head.lens.equal(torch.eye(len(psi.T)).to(psi))
    pieces = (head.apply_lens(psi) if moved else psi).split(
        [length - 2 for length in joined.windows]
    )
    return functional.normalize(torch.stack([piece.mean(dim=0) for piece in pieces]), dim=-1)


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
