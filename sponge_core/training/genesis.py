"""The first model, made from public titles alone and kept in the user's cache."""

import hashlib
import json
import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from torch.nn import functional

from sponge_core.codes.labels import LabelSpace
from sponge_core.codes.titles import Titles
from sponge_core.errors import InputError
from sponge_core.files import user_cache
from sponge_core.model.backbone import Backbone
from sponge_core.model.encoder import FrozenLayers
from sponge_core.model.encoding import Encoding
from sponge_core.model.folder import ModelFiles
from sponge_core.model.head import Head
from sponge_core.model.sponge import GENESIS_HEAD, Sponge
from sponge_core.model.whitening import Whitening
from sponge_core.progress import Progress, silent, track
from sponge_core.settings import FINE_TUNING_ONLY, ModelSettings
from sponge_core.training.optimizer import Rates
from sponge_core.training.pseudo_notes import PseudoNotes
from sponge_core.training.trainer import Trainer

# Raise this when the same settings come to give another genesis, so that no cached one is taken.
_RECIPE_VERSION = 2
_WHITENING_TITLES = 4096
_WHITENING_BATCH = 256
_PROTOTYPE_LENGTH = 0.6
# Titles are easier than notes. At a site's rates, the model would learn them by heart.
_HEAD_LR, _BIAS_LR, _INPUT_LR = 3e-3, 9e-3, 3e-4


@dataclass(frozen=True)
class Genesis:
    """All that a genesis depends on."""

    settings: ModelSettings
    backbone: Backbone
    labels: LabelSpace
    titles: Titles
    seed: int

    @property
    def folder(self) -> Path:
        """Its place in the user's cache."""
        facts = [
            _RECIPE_VERSION,
            self.settings.model_dump(exclude={"backbone", *FINE_TUNING_ONLY}),
            FrozenLayers(self.backbone, self.settings).facts,
            self.labels.model_dump(),
            self.titles.model_dump(),
            self.seed,
        ]
        return user_cache() / "genesis" / hashlib.sha256(json.dumps(facts).encode()).hexdigest()

    def obtain(self, progress: Progress = silent) -> ModelFiles:
        """Take it from the cache, or build it and leave it there."""
        folder = self.folder
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            with suppress(InputError):
                return replace(ModelFiles.load(folder), settings=self.settings)
            files = self.build(progress).to_files()
            shutil.rmtree(folder, ignore_errors=True)
            files.save(folder)
        return files

    def build(self, progress: Progress = silent) -> Sponge:
        settings = self.settings
        self.backbone.require_fit(settings)
        random = np.random.default_rng(self.seed)
        model = Sponge(settings, self.backbone, self.labels, self.titles, self._whitening(progress))
        model.inputs.seed_apart(int(random.integers(2**63)))
        pseudo_notes = PseudoNotes(model, progress)
        head = model.heads[GENESIS_HEAD] = _head_from_titles(model, pseudo_notes, random)
        rates = Rates(_HEAD_LR, _BIAS_LR, 0, _INPUT_LR, settings.warmup_steps)
        trainer = Trainer(model, head, settings.pretrain_steps, True, random, rates=rates)
        size = settings.batch_size
        for _ in track(range(settings.pretrain_steps), "ontology pre-training", progress):
            trainer.step([pseudo_notes.draw(1 / size, random) for _ in range(size)])
        return model

    def _whitening(self, progress: Progress) -> Whitening:
        layers = FrozenLayers(self.backbone, self.settings)
        titles = self.titles.distinct()
        sample = titles[:: -(-len(titles) // _WHITENING_TITLES)]
        starts = track(range(0, len(sample), _WHITENING_BATCH), "fitting the whitening", progress)
        batches = (layers.features(sample[start : start + _WHITENING_BATCH]) for start in starts)
        return Whitening.fit(batches, self.backbone.hidden, self.settings.dimensions)


@torch.no_grad()
def _head_from_titles(
    model: Sponge, pseudo_notes: PseudoNotes, random: np.random.Generator
) -> Head:
    """W points at a category's titles, and u lies short of it. Each γ sees two thirds of them."""
    head = model.blank_head()
    attention = head.attention.unflatten(0, (model.settings.prototypes, -1))
    for row, titles in enumerate(pseudo_notes.by_category):
        joined = Encoding.join(titles)
        psi = model.inputs.every(joined, joined.words()).mean(dim=0)
        pieces = psi.split([length - 2 for length in joined.windows])
        vectors = functional.normalize(torch.stack([piece.mean(dim=0) for piece in pieces]), dim=-1)
        for output in attention:
            share = random.permutation(len(titles))[: max(1, round(len(titles) * 2 / 3))]
            output[row] = functional.normalize(vectors[share.tolist()].mean(dim=0), dim=-1)
    head.prototypes.copy_(_PROTOTYPE_LENGTH * head.attention)
    head.bias.copy_(torch.tensor(pseudo_notes.base_rate).logit(eps=1e-3))
    return head
