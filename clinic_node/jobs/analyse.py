"""The analyses that need notes, reduced to what may leave the clinic."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from clinic_node.privacy.disclosure import groups_to_show
from protocol.checkpoints.manifest import Manifest
from protocol.jobs.analysis import GROUPS, Estimate, Faithfulness, Group, Grouping, HeadChoice
from protocol.study.clinic import Privacy
from sponge_core.backbone.cache import EncodingCache
from sponge_core.data.notes import Note
from sponge_core.evaluation.bootstrap import (
    percentile_interval,
    resample_weights,
    resampled_macro_ap,
)
from sponge_core.inference.explanations.faithfulness import probability_drops
from sponge_core.model.scorer import NoteScorer
from sponge_core.model.sponge import Sponge
from sponge_core.progress import Progress, track

_RESAMPLES = 300
_MOST_MASKED = 30
"""Each is encoded twice more."""
_MOST_RANKED_VALUES = 10**8
"""Of notes times ranks times categories, all of which are held in memory."""

Logits = NDArray[np.floating]


class Analyst:
    def __init__(
        self,
        model: Sponge,
        notes: Sequence[Note],
        shown: NDArray[np.bool_],
        cache: EncodingCache,
        progress: Progress,
    ) -> None:
        """`shown` `[categories]` is those that a figure may cover."""
        self._model, self._notes, self._shown = model, notes, shown
        self._cache, self._progress = cache, progress
        self._targets = model.labels.targets([note.categories for note in notes])[:, shown]
        self._weights = resample_weights([note.patient_id for note in notes], _RESAMPLES)

    def macro_ap(self, logits: Logits) -> Estimate | None:
        """`logits` is `[notes, categories]`."""
        return _estimate(resampled_macro_ap(self._targets, logits[:, self._shown], self._weights))

    def ranks(self, head: str) -> tuple[Estimate, ...]:
        count = self._model.settings.subnetworks * self._model.settings.prototypes
        if count == 1 or not self._shown.any():
            return ()
        size = len(self._notes) * count * int(self._shown.sum())
        sample = slice(None, None, 1 + size // _MOST_RANKED_VALUES)
        each = [
            NoteScorer(self._model, self._cache.note(note.text))
            .by_rank(head)
            .cpu()
            .numpy()[:, self._shown]
            for note in track(self._notes[sample], "scoring every subnetwork", self._progress)
        ]
        targets, weights = self._targets[sample], self._weights[:, sample]
        found = (
            _estimate(resampled_macro_ap(targets, own, weights)) for own in np.stack(each, axis=1)
        )
        return tuple(filter(None, found))

    def groups(self, checkpoint: Manifest, logits: Mapping[HeadChoice, Logits]) -> Iterator[Group]:
        for by, places in _grouped(checkpoint).items():
            places = places[self._shown]
            sizes = np.bincount(places, minlength=len(GROUPS[by]))
            for place in np.flatnonzero(groups_to_show(sizes)).tolist():
                own = places == place
                for reading, found in logits.items():
                    scores = found[:, self._shown][:, own]
                    if mean := _estimate(
                        resampled_macro_ap(self._targets[:, own], scores, self._weights)
                    ):
                        size = int(sizes[place])
                        yield Group(
                            by=by, place=place, reading=reading, categories=size, macro_ap=mean
                        )

    def faithfulness(self, head: str | None, privacy: Privacy) -> Faithfulness | None:
        places = np.random.default_rng(0).permutation(len(self._notes))[:_MOST_MASKED]
        notes = [self._notes[place] for place in places]
        if len(notes) < privacy.smallest_count or not self._model.backbone.tokenizer.is_fast:
            return None
        texts = [note.text for note in notes]
        found = probability_drops(self._model, texts, head, self._cache.note, self._progress)
        weights = resample_weights([note.patient_id for note in notes], _RESAMPLES)
        chosen, drawn = (weights @ found / weights.sum(axis=1, keepdims=True)).T
        means = {"highlighted": chosen, "random": drawn, "difference": chosen - drawn}
        figures = {name: _estimate(own, least=-1) for name, own in means.items()}
        return Faithfulness.model_validate({"notes": len(notes), **figures})


def _grouped(checkpoint: Manifest) -> dict[Grouping, NDArray[np.intp]]:
    """Each category's place among `GROUPS`. There are none without the last clinic's counts."""
    if (last := checkpoint.heads[-1].counts) is None:
        return {}
    total = np.sum([head.counts for head in checkpoint.heads if head.counts], axis=0)
    values: dict[Grouping, Logits] = {"recency": last / total.clip(min=1), "frequency": total}
    return {by: np.searchsorted([*GROUPS[by].values()], own) for by, own in values.items()}


def _estimate(resampled: NDArray[np.float64], least: float = 0) -> Estimate | None:
    """The first is of the notes as they are."""
    if np.isnan(resampled[0]) or np.isnan(resampled[1:]).all():
        return None
    value, (low, high) = (
        np.clip(resampled[0], -1, 1),
        np.clip(percentile_interval(resampled), least, 1),
    )
    return Estimate(value=value, low=np.floor(low * 1e3) / 1e3, high=np.ceil(high * 1e3) / 1e3)
