"""The quick form's linear layer over all concepts, on features that are worked out once."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from sponge_core.model.hardware import mixed_training
from sponge_core.model.quantized import Int8Linear, has_int8

_SHARPNESS = 20
_RANK = 128
_BATCH = 256
_PRETRAIN_EPOCHS, _FINETUNE_EPOCHS, _FEWEST_STEPS = 2, 5, 30
_ROW_RATE, _LENS_RATE = 2e-3, 3e-3

Features = Callable[[Tensor], Tensor]
"""`[terms, width]`, of the terms in these rows."""
Lessons = tuple[Features, Tensor]
"""With the concept of each term."""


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
        batches = _batches(every, _PRETRAIN_EPOCHS, 2 * _BATCH, random)
        head._fit([[(lessons, rows)] for rows in batches], lens=False)
        return head

    def finetuned(
        self, lessons: Lessons, rows: Tensor, replay: Lessons | None, random: torch.Generator
    ) -> Self:
        """A copy, trained on these `rows` with as many terms of the ontology beside them."""
        head = type(self)(*self.rows.shape)
        head.rows.data = self.rows.data.clone()
        head.down.data = 0.03 * torch.randn(head.down.shape, generator=random)
        steps = [[(lessons, own)] for own in _batches(rows, _FINETUNE_EPOCHS, _BATCH, random)]
        for step in steps if replay else ():
            assert replay is not None
            step.append((replay, torch.randint(len(replay[1]), (_BATCH,), generator=random)))
        head._fit(steps, lens=True)
        return head

    def _fit(self, steps: Sequence[Sequence[tuple[Lessons, Tensor]]], lens: bool) -> None:
        groups = [{"params": [self.rows], "lr": _ROW_RATE}]
        groups += [{"params": [self.down, self.up], "lr": _LENS_RATE}] * lens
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
            logits = cosines.float() * (_SHARPNESS / self.rows.norm(dim=1).clamp(min=0.1))
            optimizer.zero_grad()
            functional.cross_entropy(logits.masked_fill(termless, -1e4), targets).backward()
            optimizer.step()
            schedule.step()
        optimizer.zero_grad()
        self.rows.data = functional.normalize(self.rows.data)


def _batches(rows: Tensor, epochs: int, size: int, random: torch.Generator) -> list[Tensor]:
    if not len(rows):
        return []
    laps = max(epochs, math.ceil(_FEWEST_STEPS / math.ceil(len(rows) / size)))
    orders = (rows[torch.randperm(len(rows), generator=random)] for _ in range(laps))
    return [batch for order in orders for batch in order.split(size)]
