"""Fine-tuning on one clinic's notes, with replay of public titles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sponge_core.backbone.cache import EncodingCache
from sponge_core.data.notes import Note
from sponge_core.evaluation.metrics import ranking_metrics
from sponge_core.evaluation.probabilities import Logits, Targets
from sponge_core.inference.calibration import fit_calibration
from sponge_core.inference.scores import newest_head_logits
from sponge_core.model.settings import ModelSettings
from sponge_core.model.sponge import GENESIS_HEAD, Sponge
from sponge_core.progress import Progress, silent, track
from sponge_core.training.pseudo_notes import PseudoNotes
from sponge_core.training.trainer import Example, Trainer

# The first clinic's biases use this as every rare category's count, which hides the true one.
_SUPPOSED_COUNT = 2


@dataclass(frozen=True)
class TrainingSummary:
    """The steps, each epoch's mean loss and each input subnetwork's wins, on real notes only."""

    steps: int
    losses: tuple[float, ...]
    wins: tuple[int, ...]


def finetune(
    model: Sponge,
    head_name: str,
    notes: Sequence[Note],
    cache: EncodingCache,
    seed: int,
    progress: Progress = silent,
    smallest_count: int = 11,
    learn_rare: bool = True,
    dev: Sequence[Note] = (),
) -> TrainingSummary:
    """Train a copy of the newest head as `head_name`, and the input subnetworks with it.

    The first clinic after the genesis also explores, and sets the biases to its base rates. A
    category with under `smallest_count` notes is rare, and its bias is never trained, since it
    would tell the count. Without `learn_rare`, no weight depends on which notes have a rare
    category. With `patience`, training ends once exploring is over and `dev` macro AP stops rising.
    """
    is_first = model.newest_head == GENESIS_HEAD
    settings = model.settings if is_first else _with_lower_rates(model.settings)
    random = np.random.default_rng(seed)
    targets = model.labels.targets([note.categories for note in notes])
    rare = targets.sum(axis=0) < smallest_count
    ignored = None if learn_rare else rare
    head = model.add_head(head_name)
    if is_first and settings.biases:
        with torch.no_grad():
            head.bias.copy_(torch.from_numpy(log_odds(targets, rare)))

    cache.fill([note.text for note in notes], progress)
    replay = PseudoNotes(model, progress) if settings.replay_notes else None
    epoch_steps = math.ceil(len(notes) / settings.batch_size)
    batches = [
        (epoch, rows)
        for epoch in range(settings.epochs)
        for rows in np.array_split(random.permutation(len(notes)), epoch_steps)
    ]
    trainer = Trainer(model, head, len(batches), is_first, random, rare, settings)
    early_stop = EarlyStop(model.trained_tensors(head), settings.patience)
    losses, wins = [0.0] * settings.epochs, [0] * len(model.inputs)
    for epoch, rows in track(batches, "training", progress):
        batch = [
            Example(cache.note(notes[row].text), targets[row], 1 / len(rows), ignored)
            for row in rows
        ]
        if replay:
            weight = settings.replay_weight / settings.replay_notes
            batch += [replay.draw(weight, random) for _ in range(settings.replay_notes)]
        for result in trainer.step(batch)[: len(rows)]:
            losses[epoch] += result.loss / len(notes)
            wins[result.subnetwork] += 1
        ends_epoch = trainer.steps_done % epoch_steps == 0
        if settings.patience and ends_epoch and not trainer.exploration_rate:
            held_out = _targets_and_logits(model, dev, ~rare | learn_rare, cache, silent)
            if early_stop.is_due(ranking_metrics(*held_out).macro_ap):
                progress("training", len(batches), len(batches))
                break
    early_stop.restore_best()
    epochs_done = trainer.steps_done // epoch_steps
    return TrainingSummary(trainer.steps_done, tuple(losses[:epochs_done]), tuple(wins))


def _with_lower_rates(settings: ModelSettings) -> ModelSettings:
    """Return the settings of a clinic after the first, which must spare what earlier heads use."""
    rates = {
        "head_lr": settings.head_lr * settings.later_head_share,
        "input_lr": settings.input_lr * settings.later_input_share,
        "backbone_lr": settings.backbone_lr * settings.later_input_share,
    }
    return settings.model_copy(update=rates)


class EarlyStop:
    """Keeps a copy of `tensors` from the best epoch, and says when `patience` has run out."""

    def __init__(self, tensors: Sequence[Tensor], patience: int) -> None:
        self._tensors, self._patience = tensors, patience
        self._best_tensors: dict[Tensor, Tensor] = {}
        self._best_quality = -math.inf
        self._epochs_since_best = 0

    def is_due(self, quality: float | None) -> bool:
        """Record an epoch's quality, and return whether to stop. None, for no score, never does."""
        if quality is None:
            return False
        self._epochs_since_best += 1
        if quality > self._best_quality:
            self._best_tensors = {tensor: tensor.detach().clone() for tensor in self._tensors}
            self._best_quality, self._epochs_since_best = quality, 0
        return self._epochs_since_best >= self._patience

    @torch.no_grad()
    def restore_best(self) -> None:
        """Set the tensors back to their values in the best epoch, if any epoch was scored."""
        for tensor, best in self._best_tensors.items():
            tensor.copy_(best)


def calibrate(
    model: Sponge,
    notes: Sequence[Note],
    categories: NDArray[np.bool_],
    cache: EncodingCache,
    progress: Progress = silent,
) -> None:
    """Fit the slope and shift of the newest head's logits, on held-out notes and `categories`."""
    head = model.heads[model.newest_head]
    head.set_calibration(1, 0)
    calibration = fit_calibration(*_targets_and_logits(model, notes, categories, cache, progress))
    head.set_calibration(calibration.slope, calibration.shift)


def _targets_and_logits(
    model: Sponge,
    notes: Sequence[Note],
    categories: NDArray[np.bool_],
    cache: EncodingCache,
    progress: Progress,
) -> tuple[Targets, Logits]:
    """Return the notes' targets and the newest head's logits, in the columns `categories`."""
    texts = [note.text for note in notes]
    cache.fill(texts, progress)
    logits = newest_head_logits(model, texts, cache.note, progress, "calibrating")
    targets = model.labels.targets([note.categories for note in notes])
    return targets[:, categories], logits[:, categories]


def log_odds(targets: Targets, rare: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Return each category's log-odds in `targets` `[notes, categories]`; the `rare` share one.

    The shared value is never trained and leaves the clinic, so it rounds the number of notes.
    """
    counts = np.where(rare, _SUPPOSED_COUNT, targets.sum(axis=0))
    notes = np.where(rare, max(10, (len(targets) + 5) // 10 * 10), len(targets))
    odds: NDArray[np.float64] = (counts + 0.5) / (notes - counts + 0.5)
    return np.log(odds)
