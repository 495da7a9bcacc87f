"""Fine-tuning on one site's notes, with replay of public titles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from sponge_core.data.notes import Note
from sponge_core.model.cache import EncodingCache
from sponge_core.model.sponge import GENESIS_HEAD, Sponge
from sponge_core.progress import Progress, silent, track
from sponge_core.scoring.calibration import Calibration
from sponge_core.scoring.scores import score
from sponge_core.training.optimizer import Rates
from sponge_core.training.pseudo_notes import PseudoNotes
from sponge_core.training.trainer import Example, Trainer

SMALLEST_COUNT = 11
"""A category with fewer notes than this is rare."""

# What the first site's biases suppose of every rare category, whatever its notes say.
_SUPPOSED_COUNT = 2


@dataclass(frozen=True)
class TrainingSummary:
    steps: int
    losses: tuple[float, ...]
    """The mean loss of a real note, for each epoch."""
    wins: tuple[int, ...]
    """How often each input subnetwork won a real note."""


def finetune(
    model: Sponge,
    head_name: str,
    notes: Sequence[Note],
    cache: EncodingCache,
    seed: int,
    progress: Progress = silent,
    smallest_count: int = SMALLEST_COUNT,
    learn_rare: bool = True,
) -> TrainingSummary:
    """Train a copy of the newest head as `head_name`, and the input subnetworks with it.

    The first site after the genesis also explores, and sets the biases to its base rates. The
    bias of a rare category is never trained, since it would tell the category's count. Without
    `learn_rare`, no weight depends on which notes have a rare category.
    """
    settings, random = model.settings, np.random.default_rng(seed)
    first = model.newest == GENESIS_HEAD
    targets = model.labels.targets([note.categories for note in notes])
    rare = targets.sum(axis=0) < smallest_count
    ignored = None if learn_rare else rare
    head = model.branch(head_name)
    if first:
        with torch.no_grad():
            head.bias.copy_(torch.from_numpy(log_odds(targets, rare)))

    cache.fill([note.text for note in notes], progress)
    replay = PseudoNotes(model, progress) if settings.replay_notes else None
    in_epoch = math.ceil(len(notes) / settings.batch_size)
    batches = [
        (epoch, rows)
        for epoch in range(settings.epochs)
        for rows in np.array_split(random.permutation(len(notes)), in_epoch)
    ]
    rates = Rates.of(settings, first)
    trainer = Trainer(model, head, len(batches), first, random, fixed_biases=rare, rates=rates)
    losses, wins = [0.0] * settings.epochs, [0] * len(model.inputs)
    for epoch, rows in track(batches, "training", progress):
        batch = [
            Example(cache.note(notes[row].text), targets[row], 1 / len(rows), ignored)
            for row in rows
        ]
        if replay:
            weight = settings.replay_weight / settings.replay_notes
            batch += [replay.draw(weight, random) for _ in range(settings.replay_notes)]
        for lesson in trainer.step(batch)[: len(rows)]:
            losses[epoch] += lesson.loss / len(notes)
            wins[lesson.subnetwork] += 1
    return TrainingSummary(len(batches), tuple(losses), tuple(wins))


def calibrate(
    model: Sponge,
    notes: Sequence[Note],
    categories: NDArray[np.bool_],
    cache: EncodingCache,
    progress: Progress = silent,
) -> None:
    """Fit the newest head's two numbers of calibration, on held-out notes and these categories."""
    texts, head = [note.text for note in notes], model.heads[model.newest]
    cache.fill(texts, progress)
    head.set_calibration(1, 0)
    logits = score(model, texts, [model.newest], cache.note, progress, "calibrating")[model.newest]
    targets = model.labels.targets([note.categories for note in notes])
    found = Calibration.fit(targets[:, categories], logits.logits[:, categories])
    head.set_calibration(found.slope, found.shift)


def log_odds(targets: NDArray[np.bool_], rare: NDArray[np.bool_]) -> NDArray[np.float64]:
    """`[categories]` from `[notes, categories]`. The `rare` share one value.

    That value stays as it is and travels, so it rests on the number of notes to the nearest ten.
    """
    counts = np.where(rare, _SUPPOSED_COUNT, targets.sum(axis=0))
    notes = np.where(rare, max(10, (len(targets) + 5) // 10 * 10), len(targets))
    odds: NDArray[np.float64] = (counts + 0.5) / (notes - counts + 0.5)
    return np.log(odds)
