"""A term model in any mode and form: training it, and ranking concepts with it."""

import json
import logging
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import safetensors.torch
from numpy.typing import NDArray

from sponge_core.backbone.loading import load_backbone, load_pinned_backbone
from sponge_core.progress import Progress, silent, track
from sponge_core.tensor_files import tensors_to_bytes
from sponge_core.term_normalization import scorer
from sponge_core.term_normalization.accuracy import TOP_K, UNREACHABLE, Accuracy, threshold_for
from sponge_core.term_normalization.answer import Answer
from sponge_core.term_normalization.encoder import TermEncoder
from sponge_core.term_normalization.files import TermFiles, TermModelInfo
from sponge_core.term_normalization.ontology import Ontology, Term
from sponge_core.term_normalization.paper_form import Classifier, train_paper_form
from sponge_core.term_normalization.quick_form.pipeline import Pipeline
from sponge_core.term_normalization.quick_form.training import train_quick_form
from sponge_core.term_normalization.reader import TermRow
from sponge_core.term_normalization.settings import TermSettings
from sponge_core.term_normalization.spelling import fold_spelling

_BATCH = 512
_DEFAULT_THRESHOLD = 0.5


class TermModel:
    """Maps terms to the concepts of an ontology, with the scorer that its settings choose."""

    def __init__(self, files: TermFiles, backbone: str | None = None) -> None:
        """Load a model. `backbone` overrides the name or folder that it was trained with."""
        self.files = files
        settings = files.info.settings
        name = backbone or settings.backbone
        frozen = load_pinned_backbone(name, files.info.backbone_pin, "the term model")
        self.encoder = TermEncoder(frozen, settings.pooling)
        parts = (self.encoder, len(files.concepts), safetensors.torch.load(files.weights))
        if settings.mode == "zero-shot":
            self._scorer: scorer.Scorer = scorer.ZeroShotScorer(*parts)
        else:
            form = Classifier if settings.form == "paper" else Pipeline
            self._scorer = form.from_tensors(*parts)

    @classmethod
    def train(
        cls,
        settings: TermSettings,
        ontology: Ontology,
        examples: Sequence[Term] = (),
        dev: Sequence[Term] = (),
        progress: Progress = silent,
    ) -> Self:
        """Train a model. With `dev` terms, also choose the threshold below which it abstains."""
        encoder = TermEncoder(load_backbone(settings.backbone), settings.pooling)
        inputs = scorer.TrainingInputs(settings, encoder, ontology, examples, progress)
        weights = tensors_to_bytes(_train_scorer(inputs))
        pin = encoder.backbone.files.pin
        info = TermModelInfo(
            settings=settings,
            backbone_digest=pin.weights,
            backbone_files=dict(pin.files),
            backbone_revision=pin.revision,
            threshold=_DEFAULT_THRESHOLD,
            seen=sorted({ontology.concepts.codes[term.concept] for term in examples}),
        )
        titles = json.dumps(ontology.terms, ensure_ascii=False).encode(errors="replace")
        model = cls(TermFiles(info, ontology.concepts, titles, weights))
        if dev:
            scores, concepts = model.top_concepts([term.text for term in dev], 1, progress)
            right = concepts[:, 0] == [term.concept for term in dev]
            threshold = threshold_for(scores[:, 0], right, settings.precision)
            if threshold == UNREACHABLE:
                logging.getLogger("sponge").warning(
                    "At no threshold are %.0f%% of the model's answers right on dev, so it will "
                    "always abstain. Lower --precision, or give `normalize` a --threshold.",
                    100 * settings.precision,
                )
            info = info.model_copy(update={"threshold": threshold})
            model.files = replace(model.files, info=info)
        return model

    def top_concepts(
        self, texts: Sequence[str], count: int, progress: Progress = silent
    ) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        """Return the top scores and concepts, `[texts, up to count]`. Duplicates score once."""
        if not texts:
            return np.empty((0, count), np.float32), np.empty((0, count), np.int64)
        plain = [" ".join(unicodedata.normalize("NFC", text).lower().split()) for text in texts]
        distinct = sorted(set(plain), key=lambda text: (len(text), text))
        starts = track(range(0, len(distinct), _BATCH), "normalising terms", progress)
        batches = [self._scorer.top_concepts(distinct[n : n + _BATCH], count) for n in starts]
        row_of = {text: row for row, text in enumerate(distinct)}
        rows = [row_of[text] for text in plain]
        scores, concepts = (np.concatenate(parts)[rows] for parts in zip(*batches, strict=True))
        return scores, concepts

    def normalize(
        self, rows: Sequence[TermRow], top: int, threshold: float, progress: Progress = silent
    ) -> Iterator[Answer]:
        """Yield each row's `top` concepts, or abstain. A row without an id gets its number."""
        codes, titles = self.files.concepts.codes, self.files.concepts.titles
        terms = [term for term in dict.fromkeys(row.term for row in rows) if fold_spelling(term)]
        scores, concepts = (array.tolist() for array in self.top_concepts(terms, top, progress))
        places = {term: place for place, term in enumerate(terms)}
        for number, row in enumerate(rows, start=1):
            term, row_id, place = row.term, row.id or str(number), places.get(row.term)
            if place is None:
                yield Answer(term, None, None, None, None, "empty term", row_id)
            elif scores[place][0] < threshold:
                reason = f"unsure: the best score is under {threshold:.3f}"
                yield Answer(term, None, None, round(scores[place][0], 6), None, reason, row_id)
            else:
                for rank, concept in enumerate(concepts[place], start=1):
                    code, score = codes[concept], round(scores[place][rank - 1], 6)
                    yield Answer(term, code, titles[code], score, rank, None, row_id)

    def accuracy(
        self, examples: Sequence[Term], progress: Progress = silent, seen: set[int] | None = None
    ) -> Accuracy:
        """Measure accuracy on `examples`. `seen` defaults to the training examples' concepts."""
        scores, ranked = self.top_concepts([term.text for term in examples], TOP_K, progress)
        info, concepts = self.files.info, self.files.concepts
        seen = seen or {row for code in info.seen if (row := concepts.row_of(code)) is not None}
        truth = [term.concept for term in examples]
        return Accuracy.of(truth, ranked, scores[:, 0] >= info.threshold, seen)


def _train_scorer(inputs: scorer.TrainingInputs) -> scorer.Tensors:
    if inputs.settings.mode == "zero-shot":
        return scorer.train_zero_shot(inputs)
    return train_paper_form(inputs) if inputs.settings.form == "paper" else train_quick_form(inputs)
