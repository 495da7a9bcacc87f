"""A cosine classifier over all concepts, trained on term features that are computed once."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from sponge_core.backbone.hardware import Int8Linear, has_int8, mixed_training
from sponge_core.backbone.loading import MODULE_CREATION_LOCK

_PROJECTION_RANK = 128
_REPLAY_BATCH = 512
_FEWEST_STEPS = 30


class TrainingSet(NamedTuple):
    """Labelled terms: a function from row numbers to features `[rows, width]`, and the concepts."""

    features: Callable[[Tensor], Tensor]
    concepts: Tensor


class _Stage(NamedTuple):
    """The hyperparameters of pre-training or of fine-tuning."""

    epochs: int
    batch: int
    logit_scale: float
    row_lr: float
    projection_lr: float


_PRETRAINING = _Stage(epochs=2, batch=512, logit_scale=20, row_lr=2e-3, projection_lr=0)
# What the projection learns helps every concept, and what a row learns only one: rows move slowly.
_FINETUNING = _Stage(epochs=15, batch=256, logit_scale=32, row_lr=4e-4, projection_lr=5e-3)


class ConceptHead(nn.Module):
    """Scores a term by its cosine with a row per concept, after a residual low-rank projection."""

    def __init__(self, concept_count: int, width: int) -> None:
        super().__init__()
        with MODULE_CREATION_LOCK:
            self.rows = nn.Parameter(torch.zeros(concept_count, width))
            self.down = nn.Parameter(torch.zeros(width, _PROJECTION_RANK))
            self.up = nn.Parameter(torch.zeros(_PROJECTION_RANK, width))

    def project(self, features: Tensor) -> Tensor:
        """Apply the projection, which only fine-tuning trains, and return unit vectors."""
        return functional.normalize(features + features @ self.down @ self.up)

    @cached_property
    def cosines(self) -> Callable[[Tensor], Tensor]:
        """Return the trained layer from unit vectors `[terms, width]` to `[terms, concepts]`."""
        with MODULE_CREATION_LOCK:
            linear = nn.Linear(1, 1, device="meta")
            linear.weight, linear.bias = self.rows, nn.Parameter(torch.zeros(len(self.rows)))
        return Int8Linear(linear) if has_int8(self.rows.device) else linear

    @classmethod
    def pretrain(cls, terms: TrainingSet, concept_count: int, random: torch.Generator) -> Self:
        """Train a new head. Each concept's row starts at the mean of its terms."""
        all_rows = torch.arange(len(terms.concepts))
        head = cls(concept_count, terms.features(all_rows[:1]).shape[1])
        for rows in all_rows.split(4096):
            head.rows.data.index_add_(0, terms.concepts[rows], terms.features(rows))
        head.rows.data = functional.normalize(head.rows.data)
        batches = _batches(all_rows, _PRETRAINING, random)
        head._fit([[(terms, batch)] for batch in batches], _PRETRAINING)
        return head

    def finetune_copy(
        self, examples: TrainingSet, rows: Tensor, replay: TrainingSet, random: torch.Generator
    ) -> Self:
        """Return a copy trained on these `rows` of `examples`, with `replay` terms in each step."""
        head = type(self)(*self.rows.shape)
        head.rows.data = self.rows.data.clone()
        head.down.data = 0.03 * torch.randn(head.down.shape, generator=random)
        steps = []
        for batch in _batches(rows, _FINETUNING, random):
            replayed = torch.randint(len(replay.concepts), (_REPLAY_BATCH,), generator=random)
            steps.append([(examples, batch), (replay, replayed)])
        head._fit(steps, _FINETUNING)
        return head

    def _fit(self, steps: Sequence[Sequence[tuple[TrainingSet, Tensor]]], stage: _Stage) -> None:
        """Take an optimizer step for each item of `steps`, which lists rows of training sets."""
        groups = [{"params": [self.rows], "lr": stage.row_lr}]
        if stage.projection_lr:
            groups.append({"params": [self.down, self.up], "lr": stage.projection_lr})
        project = self.project if stage.projection_lr else functional.normalize
        optimizer = torch.optim.Adam(groups, fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda n: 1 - n / (len(steps) or 1))
        termless = ~self.rows.data.any(dim=1)
        for step in steps:
            features = torch.cat([terms.features(rows) for terms, rows in step])
            targets = torch.cat([terms.concepts[rows] for terms, rows in step])
            termless[targets] = False
            with mixed_training(features.device, True):
                cosines = project(features) @ self.rows.T
            # Scaling the logits is cheaper than normalizing the rows, which are the larger matrix.
            logits = cosines.float() * (stage.logit_scale / self.rows.norm(dim=1).clamp(min=0.1))
            optimizer.zero_grad()
            functional.cross_entropy(logits.masked_fill(termless, -1e4), targets).backward()
            optimizer.step()
            schedule.step()
        optimizer.zero_grad()
        self.rows.data = functional.normalize(self.rows.data)


def _batches(rows: Tensor, stage: _Stage, random: torch.Generator) -> list[Tensor]:
    """Shuffle `rows` into batches. A small training set gets extra epochs."""
    if not len(rows):
        return []
    epochs = max(stage.epochs, math.ceil(_FEWEST_STEPS / math.ceil(len(rows) / stage.batch)))
    orders = (rows[torch.randperm(len(rows), generator=random)] for _ in range(epochs))
    return [batch for order in orders for batch in order.split(stage.batch)]
