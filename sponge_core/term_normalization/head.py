"""The quick form's linear layer over all concepts, on features that are worked out once."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from sponge_core.backbone.hardware import mixed_training
from sponge_core.backbone.quantization import Int8Linear, has_int8

_RANK = 128
_REPLAYED = 512
_FEWEST_STEPS = 30

Features = Callable[[Tensor], Tensor]
"""`[terms, width]`, of the terms in these rows."""
Lessons = tuple[Features, Tensor]
"""With the concept of each term."""


class _Stage(NamedTuple):
    epochs: int
    batch: int
    sharpness: float
    row_rate: float
    lens_rate: float


_PRETRAINING = _Stage(epochs=2, batch=512, sharpness=20, row_rate=2e-3, lens_rate=0)
# What the lens learns holds for every concept, and what a row learns for one: rows move slowly.
_FINETUNING = _Stage(epochs=15, batch=256, sharpness=32, row_rate=4e-4, lens_rate=5e-3)


class ConceptHead(nn.Module):
    """A term's cosine with each concept, after a lens of low rank that examples fit."""

    def __init__(self, concepts: int, width: int) -> None:
        super().__init__()
        self.rows = nn.Parameter(torch.zeros(concepts, width))
        self.down = nn.Parameter(torch.zeros(width, _RANK))
        self.up = nn.Parameter(torch.zeros(_RANK, width))

    def seen(self, features: Tensor) -> Tensor:
        return functional.normalize(features + features @ self.down @ self.up)

    @cached_property
    def cosines(self) -> Callable[[Tensor], Tensor]:
        """`[terms, concepts]` from unit vectors `[terms, width]`, once it is trained."""
        linear = nn.Linear(1, 1, device="meta")
        linear.weight, linear.bias = self.rows, nn.Parameter(torch.zeros(len(self.rows)))
        return Int8Linear(linear) if has_int8(self.rows.device) else linear

    @classmethod
    def pretrained(cls, lessons: Lessons, concepts: int, random: torch.Generator) -> Self:
        """Each row starts at the mean of its terms."""
        features, targets = lessons
        every = torch.arange(len(targets))
        head = cls(concepts, features(every[:1]).shape[1])
        for rows in every.split(4096):
            head.rows.data.index_add_(0, targets[rows], features(rows))
        head.rows.data = functional.normalize(head.rows.data)
        batches = _batches(every, _PRETRAINING, random)
        head._fit([[(lessons, rows)] for rows in batches], _PRETRAINING)
        return head

    def finetuned(
        self, lessons: Lessons, rows: Tensor, replay: Lessons | None, random: torch.Generator
    ) -> Self:
        """A copy, trained on these `rows` with terms of the ontology beside them."""
        head = type(self)(*self.rows.shape)
        head.rows.data = self.rows.data.clone()
        head.down.data = 0.03 * torch.randn(head.down.shape, generator=random)
        steps = [[(lessons, own)] for own in _batches(rows, _FINETUNING, random)]
        for step in steps if replay else ():
            assert replay is not None
            step.append((replay, torch.randint(len(replay[1]), (_REPLAYED,), generator=random)))
        head._fit(steps, _FINETUNING)
        return head

    def _fit(self, steps: Sequence[Sequence[tuple[Lessons, Tensor]]], stage: _Stage) -> None:
        lens = stage.lens_rate > 0
        groups = [{"params": [self.rows], "lr": stage.row_rate}]
        groups += [{"params": [self.down, self.up], "lr": stage.lens_rate}] * lens
        optimizer = torch.optim.Adam(groups, fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda n: 1 - n / (len(steps) or 1))
        termless = ~self.rows.data.any(dim=1)
        for step in steps:
            features = torch.cat([own(rows) for (own, _), rows in step])
            targets = torch.cat([own[rows] for (_, own), rows in step])
            termless[targets] = False
            with mixed_training(features.device, True):
                seen = self.seen(features) if lens else functional.normalize(features)
                cosines = seen @ self.rows.T
            # Cheaper than making unit rows, which are the larger matrix.
            logits = cosines.float() * (stage.sharpness / self.rows.norm(dim=1).clamp(min=0.1))
            optimizer.zero_grad()
            functional.cross_entropy(logits.masked_fill(termless, -1e4), targets).backward()
            optimizer.step()
            schedule.step()
        optimizer.zero_grad()
        self.rows.data = functional.normalize(self.rows.data)


def _batches(rows: Tensor, stage: _Stage, random: torch.Generator) -> list[Tensor]:
    if not len(rows):
        return []
    laps = max(stage.epochs, math.ceil(_FEWEST_STEPS / math.ceil(len(rows) / stage.batch)))
    orders = (rows[torch.randperm(len(rows), generator=random)] for _ in range(laps))
    return [batch for order in orders for batch in order.split(stage.batch)]
