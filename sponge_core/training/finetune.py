"""Fine-tuning on one site's notes, with replay of public titles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from sponge_core.backbone.cache import EncodingCache
from sponge_core.data.notes import Note
from sponge_core.evaluation.metrics import ranking_metrics
from sponge_core.inference.calibration import fit_calibration
from sponge_core.inference.scores import score_notes
from sponge_core.model.sponge import GENESIS_HEAD, Sponge
from sponge_core.progress import Progress, silent, track
from sponge_core.training.early_stopping import EarlyStop
from sponge_core.training.optimizer import LearningRates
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
    dev: Sequence[Note] = (),
) -> TrainingSummary:
    """Train a copy of the newest head as `head_name`, and the input subnetworks with it.

    The first site after the genesis also explores, and sets the biases to its base rates. The
    bias of a rare category is never trained, since it would tell the category's count. Without
    `learn_rare`, no weight depends on which notes have a rare category. With `patience`, the
    `dev` notes end the training, though not while it explores.
    """
    settings, random = model.settings, np.random.default_rng(seed)
    first = model.newest == GENESIS_HEAD
    targets = model.labels.targets([note.categories for note in notes])
    rare = targets.sum(axis=0) < smallest_count
    ignored = None if learn_rare else rare
    head = model.branch(head_name)
    if first and settings.biases:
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
    rates = LearningRates.of(settings, first)
    trainer = Trainer(model, head, len(batches), first, random, rare, rates, settings.proximal)
    quality = partial(_macro_ap, model, dev, ~rare | learn_rare, cache)
    stop = EarlyStop(model.trained_tensors(head), quality, settings.patience)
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
        may_stop = (
            settings.patience and trainer.done % in_epoch == 0 and not trainer.exploration_rate
        )
        if may_stop and stop.is_due():
            progress("training", len(batches), len(batches))
            break
    stop.restore()
    return TrainingSummary(trainer.done, tuple(losses[: trainer.done // in_epoch]), tuple(wins))


def calibrate(
    model: Sponge,
    notes: Sequence[Note],
    categories: NDArray[np.bool_],
    cache: EncodingCache,
    progress: Progress = silent,
) -> None:
    """Fit the newest head's two numbers of calibration, on held-out notes and these categories."""
    head = model.heads[model.newest]
    head.set_calibration(1, 0)
    found = fit_calibration(*_held_out(model, notes, categories, cache, progress))
    head.set_calibration(found.slope, found.shift)


def _macro_ap(
    model: Sponge, notes: Sequence[Note], categories: NDArray[np.bool_], cache: EncodingCache
) -> float | None:
    return ranking_metrics(*_held_out(model, notes, categories, cache, silent)).macro_ap


def _held_out(
    model: Sponge,
    notes: Sequence[Note],
    categories: NDArray[np.bool_],
    cache: EncodingCache,
    progress: Progress,
) -> tuple[NDArray[np.bool_], NDArray[np.float32]]:
    """The targets, and the newest head's logits."""
    texts = [note.text for note in notes]
    cache.fill(texts, progress)
    found = score_notes(model, texts, [model.newest], cache.note, progress, "calibrating")[
        model.newest
    ]
    targets = model.labels.targets([note.categories for note in notes])
    return targets[:, categories], found.logits[:, categories]


def log_odds(targets: NDArray[np.bool_], rare: NDArray[np.bool_]) -> NDArray[np.float64]:
    """`[categories]` from `[notes, categories]`. The `rare` share one value.

    That value stays as it is and travels, so it rests on the number of notes to the nearest ten.
    """
    counts = np.where(rare, _SUPPOSED_COUNT, targets.sum(axis=0))
    notes = np.where(rare, max(10, (len(targets) + 5) // 10 * 10), len(targets))
    odds: NDArray[np.float64] = (counts + 0.5) / (notes - counts + 0.5)
    return np.log(odds)
