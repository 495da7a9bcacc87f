"""A term model in any mode and form: training it, and ranking concepts with it."""

import json
import logging
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import safetensors.torch
from numpy.typing import NDArray

from sponge_core.backbone.loading import load_backbone
from sponge_core.errors import InputError
from sponge_core.progress import Progress, silent, track
from sponge_core.tensor_files import tensors_to_bytes
from sponge_core.term_normalization.accuracy import (
    DEFAULT_THRESHOLD,
    NEVER,
    TOP,
    Accuracy,
    threshold_for,
)
from sponge_core.term_normalization.encoder import TermEncoder
from sponge_core.term_normalization.files import TermFiles, TermModelInfo
from sponge_core.term_normalization.ontology import Ontology, Term
from sponge_core.term_normalization.quick_training import QuickScorer
from sponge_core.term_normalization.scorer import NearestTerm, Scorer
from sponge_core.term_normalization.settings import TermSettings
from sponge_core.term_normalization.whole import WholeEncoder

_AT_ONCE = 512


class TermModel:
    def __init__(self, files: TermFiles, backbone: str | None = None) -> None:
        """`backbone` is where to load it from, instead of the name that it was trained with."""
        settings, self.files = files.about.settings, files
        frozen = load_backbone(backbone or settings.backbone)
        if frozen.files.digest != files.about.backbone_digest:
            raise InputError(
                f"The backbone {backbone or settings.backbone} has other weights than the term "
                "model was trained on. Name the right one with --backbone."
            )
        self.encoder = TermEncoder(frozen, settings.pooling)
        tensors = safetensors.torch.load(files.weights)
        self._scorer = _form(settings)(self.encoder, len(files.concepts), tensors)

    @classmethod
    def train(
        cls,
        settings: TermSettings,
        ontology: Ontology,
        examples: Sequence[Term] = (),
        dev: Sequence[Term] = (),
        progress: Progress = silent,
    ) -> Self:
        encoder = TermEncoder(load_backbone(settings.backbone), settings.pooling)
        weights = tensors_to_bytes(
            _form(settings).train(settings, encoder, ontology, examples, progress)
        )
        about = TermModelInfo(
            settings=settings,
            backbone_digest=encoder.backbone.files.digest,
            threshold=DEFAULT_THRESHOLD,
            seen=sorted({ontology.concepts.codes[term.concept] for term in examples}),
        )
        titles = json.dumps(ontology.terms, ensure_ascii=False).encode(errors="replace")
        model = cls(TermFiles(about, ontology.concepts, titles, weights))
        if dev:
            scores, concepts = model.best([term.text for term in dev], 1, progress)
            right = concepts[:, 0] == [term.concept for term in dev]
            if (threshold := threshold_for(scores[:, 0], right, settings.precision)) == NEVER:
                logging.getLogger("sponge").warning(
                    "At no threshold are %.0f%% of its answers right on dev, so it will always "
                    "abstain. Lower --precision, or give `normalize` a --threshold.",
                    100 * settings.precision,
                )
            model.files = replace(
                model.files, about=about.model_copy(update={"threshold": threshold})
            )
        return model

    def best(
        self, texts: Sequence[str], count: int, progress: Progress = silent
    ) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        """Scores and their concepts, both `[texts, up to count]`. Equal texts are read once."""
        plain = [" ".join(unicodedata.normalize("NFC", text).lower().split()) for text in texts]
        distinct = sorted(set(plain), key=lambda text: (len(text), text))
        starts = track(range(0, len(distinct), _AT_ONCE), "normalising terms", progress)
        parts = [self._scorer.best(distinct[start : start + _AT_ONCE], count) for start in starts]
        rows = {text: row for row, text in enumerate(distinct)}
        back = [rows[text] for text in plain]
        scores, concepts = (np.concatenate(own)[back] for own in zip(*parts, strict=True))
        return scores, concepts

    def accuracy(
        self, examples: Sequence[Term], progress: Progress = silent, seen: set[int] | None = None
    ) -> Accuracy:
        """By default the concepts that are `seen` are those of its own examples."""
        scores, ranked = self.best([term.text for term in examples], TOP, progress)
        about, concepts = self.files.about, self.files.concepts
        seen = seen or {row for code in about.seen if (row := concepts.row_of(code)) is not None}
        truth = [term.concept for term in examples]
        return Accuracy.of(truth, ranked, scores[:, 0] >= about.threshold, seen)


def _form(settings: TermSettings) -> type[Scorer]:
    if settings.mode == "zero-shot":
        return NearestTerm
    return WholeEncoder if settings.form == "paper" else QuickScorer
