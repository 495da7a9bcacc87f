"""Measuring how fast this machine runs a model, so that a dry run can forecast a study's time."""

from collections.abc import Callable
from functools import partial
from timeit import timeit
from typing import NamedTuple, Self

import numpy as np
import torch

from sponge_core.inference.scores import NoteScorer
from sponge_core.model.sponge import GENESIS_HEAD, Sponge
from sponge_core.training.trainer import Example, Trainer

_LENGTHS = (200, 1500)
"""The lengths in characters of the two notes that are timed. Cost is taken to be linear."""


class Cost(NamedTuple):
    """The seconds that some work takes for each note, and further for each of its characters."""

    per_note: float
    per_character: float

    def seconds(self, notes: float, characters: float) -> float:
        """Return the time for this many notes, with this many characters in all."""
        return notes * self.per_note + characters * self.per_character


class MachineSpeed(NamedTuple):
    """The cost of encoding a note, of training on it, and of scoring it with one head."""

    encoding: Cost
    training: Cost
    scoring: Cost

    @classmethod
    def measure(cls, model: Sponge) -> Self:
        """Time a few steps on public titles, overwriting the weights of the untrained `model`."""
        model.inputs.randomize(0)
        head = model.heads[GENESIS_HEAD] = model.blank_head()
        with torch.no_grad():
            for tensor in (model.whitening.matrix, *head.matrices):
                tensor.uniform_(-0.1, 0.1, generator=torch.Generator(tensor.device))
        titles = ". ".join(model.labels.titles.values())
        texts = {n: (titles * (1 + n // len(titles)))[:n] for n in _LENGTHS}
        encodings = {n: model.encoder.note(text) for n, text in texts.items()}
        trainer = Trainer(model, head, 100, False, np.random.default_rng(0))
        targets = np.arange(len(model.labels)) == 0
        rows = trainer.backward(Example(encodings[_LENGTHS[0]], targets, 1)).rows
        update = timeit(lambda: trainer.optimizer.step(rows), number=1) / model.settings.batch_size
        training = _measure_cost(lambda n: trainer.backward(Example(encodings[n], targets, 1)))
        return cls(
            _measure_cost(lambda n: model.encoder.note(texts[n])),
            training._replace(per_note=training.per_note + update),
            _measure_cost(lambda n: NoteScorer(model, encodings[n]).score(None)),
        )


def _measure_cost(work: Callable[[int], object]) -> Cost:
    short, long = _LENGTHS
    quick, slow = (timeit(partial(work, length), number=1) for length in _LENGTHS)
    slope = max(0, slow - quick) / (long - short)
    return Cost(max(0, quick - slope * short), slope)
