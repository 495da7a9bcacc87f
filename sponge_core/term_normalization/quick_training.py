"""Training the quick form. The backbone stays frozen, so each term is encoded once."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sponge_core.progress import Progress, track
from sponge_core.term_normalization.encoder import TermEncoder
from sponge_core.term_normalization.head import ConceptHead, Lessons
from sponge_core.term_normalization.ngrams import NgramIndex, ngrams_of, rarities
from sponge_core.term_normalization.ontology import Ontology, Term, varied
from sponge_core.term_normalization.quick import (
    CANDIDATES,
    Memory,
    Queries,
    QueryFeaturizer,
    Quick,
    without_examples,
)
from sponge_core.term_normalization.ranker import Ranker
from sponge_core.term_normalization.scorer import Scorer, Tensors
from sponge_core.term_normalization.settings import TermSettings
from sponge_core.term_normalization.spelling import fold_spelling, shortenings

_DIMENSIONS = 384
_VARIANCE_FLOOR = 0.02
_FOLDS = 4
_AT_ONCE = 512
_COMING_BACK = 0.7
"""The share of a repeated example's weight that goes to it as a term that comes back."""
UNSEEN_WEIGHT = 0.3
"""How much the ranker cares for concepts with no example. More costs a little on the others."""


class QuickScorer(Scorer):
    def __init__(self, encoder: TermEncoder, concepts: int, tensors: Tensors) -> None:
        self._encoder, self._quick = encoder, Quick.from_tensors(tensors, concepts)

    def best(self, texts: Sequence[str], count: int) -> tuple[Tensor, Tensor]:
        return self._quick.best(self._quick.senses.of(texts, self._encoder(texts)), count)

    @classmethod
    def train(
        cls,
        settings: TermSettings,
        encoder: TermEncoder,
        ontology: Ontology,
        examples: Sequence[Term],
        progress: Progress,
    ) -> Tensors:
        """With no pre-training, the examples stand in for the ontology too."""
        random, size = torch.Generator().manual_seed(settings.seed), len(ontology.concepts)
        counts = Counter((term.concept, fold_spelling(term.text)) for term in examples)
        distinct = {(t.concept, fold_spelling(t.text)): t for t in sorted(examples, reverse=True)}
        shown = [distinct[key] for key in sorted(counts)] if settings.uses_examples else []
        vectors = encoder([term.text for term in shown], progress)
        if settings.mode == "fine-tune":
            quick, replay = _pretrained(shown, vectors, size, random, as_titles=False)
        else:
            terms = varied(ontology.terms)
            quick, replay = _pretrained(terms, encoder.public(terms, progress), size, random)
        if shown:
            given = np.array([counts[key] for key in sorted(counts)], dtype=np.float32)
            queries = quick.senses.of([term.text for term in shown], vectors)
            concepts = torch.tensor([term.concept for term in shown])
            spellings = ngrams_of([text for _, text in sorted(counts)])
            index = NgramIndex.of(spellings, quick.senses.rarity.numpy(), concepts.numpy(), size)
            every = torch.arange(len(shown))
            tuned = quick.head.finetuned((queries.features, concepts), every, replay, random)
            quick = quick._replace(memory=Memory(tuned, index, given))
            quick.ranker.trust_examples()
            if settings.mode == "both":
                _fit_ranker(quick, queries, replay, random, progress)
        return quick.tensors()


def _pretrained(
    terms: Sequence[Term],
    vectors: Tensor,
    size: int,
    random: torch.Generator,
    as_titles: bool = True,
) -> tuple[Quick, Lessons]:
    spell = shortenings if as_titles else lambda text: {fold_spelling(text)}
    spellings = sorted({(term.concept, own) for term in terms for own in spell(term.text)})
    ngrams, owners = ngrams_of([own for _, own in spellings]), np.array([c for c, _ in spellings])
    senses = QueryFeaturizer(
        *_whitening(vectors), torch.from_numpy(rarity := rarities(ngrams, owners))
    )
    queries = senses.of([term.text for term in terms], vectors)
    lessons = (queries.features, torch.tensor([term.concept for term in terms]))
    head = ConceptHead.pretrained(lessons, size, random)
    return Quick(senses, head, NgramIndex.of(ngrams, rarity, owners, size), Ranker()), lessons


def _whitening(vectors: Tensor) -> tuple[Tensor, Tensor]:
    """The mean, and a PCA. A few terms span few dimensions, and the rest must not be blown up."""
    mean = vectors.mean(dim=0, dtype=torch.float32)
    centred = (own.float() - mean for own in vectors.split(4096))
    spread = sum((own.T @ own for own in centred), torch.zeros(())) / len(vectors)
    variances, axes = torch.linalg.eigh(spread)
    floor = max(_VARIANCE_FLOOR * variances.mean().item(), 1e-9)
    return mean, (axes / variances.clamp(min=floor).sqrt())[:, -_DIMENSIONS:].contiguous()


class _Judged(NamedTuple):
    """Examples, each as a term whose own text the memory has had once less."""

    rows: Tensor
    candidates: Tensor
    features: Tensor


def _judged(quick: Quick, queries: Queries, head: ConceptHead, rows: Tensor) -> Iterator[_Judged]:
    for own in rows.split(_AT_ONCE) if len(rows) else ():
        yield _Judged(own, *quick.compare(queries.part(own), head, CANDIDATES, own.numpy()))


def _fit_ranker(
    quick: Quick, queries: Queries, replay: Lessons, random: torch.Generator, progress: Progress
) -> None:
    """On each example as a new term, and again as one of a concept that has no example.

    The second is what keeps fine-tuning from forgetting. Both are judged by a head that has not
    been trained on it. A text that was given twice is also judged by the head that has, since
    that is how a term fares when it comes back.
    """
    assert quick.memory is not None
    concepts = torch.from_numpy(quick.memory.examples.concepts)
    counts = torch.from_numpy(quick.memory.counts)
    folds, parts = torch.randperm(len(concepts), generator=random) % _FOLDS, list[_Judged]()
    for fold in track(range(min(_FOLDS, len(concepts))), "fine-tuning", progress):
        others, held = (torch.where(own)[0] for own in (folds != fold, folds == fold))
        head = quick.head.finetuned((queries.features, concepts), others, replay, random)
        parts += _judged(quick, queries, head, held)
    parts += _judged(quick, queries, quick.memory.head, torch.where(counts > 1)[0])
    rows, candidates, features = map(torch.cat, zip(*parts, strict=True))
    new = torch.arange(len(rows)) < len(concepts)
    found, places = torch.where(candidates == concepts[rows, None])
    right = torch.full((len(rows),), candidates.shape[1]).index_put_((found,), places)
    shares = torch.where(new, 1 - _COMING_BACK * (counts[rows] > 1), _COMING_BACK)
    found, places = found[new[found]], places[new[found]]
    unseen = UNSEEN_WEIGHT / concepts.bincount()[concepts[rows[found]]].sqrt()
    weights = torch.cat([shares * counts[rows].sqrt(), unseen])
    both = torch.cat([features, without_examples(features[found], places)])
    quick.ranker.fit(both, torch.cat([right, places]), weights, random)
