"""The optional analyses of an evaluation job, each a mean over the clinic's test notes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from clinic_node.privacy.disclosure import Mask, groups_to_show, may_average_notes
from protocol.checkpoints.manifest import Manifest
from protocol.jobs.results import GROUPS, Estimate, Faithfulness, Group, Grouping, HeadChoice
from protocol.study.clinic import Privacy
from sponge_core.backbone.cache import EncodingCache
from sponge_core.data.notes import Note
from sponge_core.evaluation.bootstrap import centered_interval, resample_weights, resampled_macro_ap
from sponge_core.inference.explanations.explainer import probability_drops
from sponge_core.inference.scores import NoteScorer
from sponge_core.model.sponge import Sponge
from sponge_core.progress import Progress, track

_RESAMPLES = 300
_MOST_MASKED_NOTES = 30  # Each masked note is encoded twice more.
_MOST_RANKED_VALUES = 10**8  # Notes times ranks times categories are all held in memory.

Logits = NDArray[np.floating]


@dataclass(repr=False)
class Analyser:
    """Computes analyses with bootstrap intervals, over the categories in the mask `shown`."""

    model: Sponge
    notes: Sequence[Note]
    shown: Mask
    cache: EncodingCache
    progress: Progress

    def __post_init__(self) -> None:
        self._targets = self.model.labels.targets([n.categories for n in self.notes])[:, self.shown]
        self._weights = resample_weights([note.patient_id for note in self.notes], _RESAMPLES)

    def macro_ap(self, logits: Logits) -> Estimate | None:
        """Estimate the macro AP of `[notes, categories]` logits."""
        return _estimate(resampled_macro_ap(self._targets, logits[:, self.shown], self._weights))

    def ranks(self, head: str) -> tuple[Estimate, ...]:
        """Estimate the macro AP of each note's winning subnetwork, its runner-up, and so on."""
        rank_count = self.model.settings.input_subnetworks * self.model.settings.prototypes
        if rank_count == 1 or not self.shown.any():
            return ()
        size = len(self.notes) * rank_count * int(self.shown.sum())
        sample = slice(None, None, 1 + size // _MOST_RANKED_VALUES)
        notes = track(self.notes[sample], "scoring every subnetwork", self.progress)
        scorers = (NoteScorer(self.model, self.cache.note(note.text)) for note in notes)
        by_note = [scorer.by_rank(head).cpu().numpy()[:, self.shown] for scorer in scorers]
        targets, weights = self._targets[sample], self._weights[:, sample]
        by_rank = np.stack(by_note, axis=1)
        estimates = (_estimate(resampled_macro_ap(targets, logits, weights)) for logits in by_rank)
        return tuple(filter(None, estimates))

    def groups(self, checkpoint: Manifest, logits: Mapping[HeadChoice, Logits]) -> Iterator[Group]:
        """Estimate the macro AP of the newest head and of Hydra on each group of categories."""
        for by, places in _group_places(checkpoint).items():
            places = places[self.shown]
            sizes = np.bincount(places, minlength=len(GROUPS[by]))
            for place in np.flatnonzero(groups_to_show(sizes)).tolist():
                members, size = places == place, int(sizes[place])
                targets = self._targets[:, members]
                for choice in ("newest", "hydra"):
                    scores = logits[choice][:, self.shown][:, members]
                    if ap := _estimate(resampled_macro_ap(targets, scores, self._weights)):
                        yield Group(
                            by=by, place=place, reading=choice, categories=size, macro_ap=ap
                        )

    def faithfulness(self, head: str | None, privacy: Privacy) -> Faithfulness | None:
        """Estimate how far a probability falls when highlighted or random words are masked."""
        places = np.random.default_rng(0).permutation(len(self.notes))[:_MOST_MASKED_NOTES]
        notes = [self.notes[place] for place in places]
        if not (may_average_notes(len(notes), privacy) and self.model.backbone.tokenizer.is_fast):
            return None
        texts = [note.text for note in notes]
        drops = probability_drops(self.model, texts, head, self.cache.note, self.progress)
        weights = resample_weights([note.patient_id for note in notes], _RESAMPLES)
        highlighted, random = (weights @ drops / weights.sum(axis=1, keepdims=True)).T
        means = {"highlighted": highlighted, "random": random, "difference": highlighted - random}
        figures = {name: _estimate(mean, least=-1) for name, mean in means.items()}
        return Faithfulness.model_validate({"notes": len(notes), **figures})


def _group_places(checkpoint: Manifest) -> dict[Grouping, NDArray[np.intp]]:
    """Return each category's index in `GROUPS`, or nothing if the last clinic gave no counts."""
    if (last := checkpoint.heads[-1].counts) is None:
        return {}
    total = np.sum([head.counts for head in checkpoint.heads if head.counts], axis=0)
    values: dict[Grouping, Logits] = {"recency": last / total.clip(min=1), "frequency": total}
    return {by: np.searchsorted([*GROUPS[by].values()], values[by]) for by in values}


def _estimate(resampled: NDArray[np.float64], least: float = 0) -> Estimate | None:
    """Return a figure and its interval. `resampled[0]` is the figure without resampling."""
    if np.isnan(resampled[0]) or np.isnan(resampled[1:]).all():
        return None
    value = np.clip(resampled[0], -1, 1)
    low, high = np.clip(centered_interval(resampled), least, 1)
    return Estimate(value=value, low=np.floor(low * 1e3) / 1e3, high=np.ceil(high * 1e3) / 1e3)
