"""How quick this machine is with a model, from a few steps on public titles."""

import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import torch

from sponge_core.model.scorer import NoteScorer
from sponge_core.model.sponge import GENESIS_HEAD, Sponge
from sponge_core.training.trainer import Example, Trainer

_LENGTHS = (200, 1500)
"""In characters. A note's cost is taken to lie on the line through these two."""


class Cost(NamedTuple):
    a_note: float
    a_character: float

    def seconds(self, notes: float, characters: float) -> float:
        return notes * self.a_note + characters * self.a_character


class MachineSpeed(NamedTuple):
    encoding: Cost
    training: Cost
    scoring: Cost
    """With one head."""

    @classmethod
    def of(cls, model: Sponge) -> Self:
        """`model` is untrained, and is spoilt by this."""
        model.inputs.seed_apart(0)
        head = model.heads[GENESIS_HEAD] = model.blank_head()
        with torch.no_grad():
            for tensor in (model.whitening.matrix, *head.matrices):
                tensor.uniform_(-0.1, 0.1, generator=torch.Generator(tensor.device))
        titles = ". ".join(model.labels.titles.values())
        texts = {n: (titles * (1 + n // len(titles)))[:n] for n in _LENGTHS}
        encodings = {n: model.encoder.note(text) for n, text in texts.items()}
        trainer = Trainer(model, head, 100, False, np.random.default_rng(0))
        targets = np.arange(len(model.labels)) == 0
        lesson = trainer.backward(Example(encodings[_LENGTHS[0]], targets, 1))
        update = _timed(lambda: trainer.optimizer.step(lesson.rows)) / model.settings.batch_size
        training = _cost(lambda n: trainer.backward(Example(encodings[n], targets, 1)))
        return cls(
            _cost(lambda n: model.encoder.note(texts[n])),
            training._replace(a_note=training.a_note + update),
            _cost(lambda n: NoteScorer(model, encodings[n]).verdict(None)),
        )


def _cost(work: Callable[[int], object]) -> Cost:
    (short, long), (quick, slow) = _LENGTHS, (_timed(partial(work, n)) for n in _LENGTHS)
    slope = max(0, slow - quick) / (long - short)
    return Cost(max(0, quick - slope * short), slope)


def _timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
