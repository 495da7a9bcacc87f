"""Training the quick form. The backbone stays frozen, so each term is encoded once."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from sponge_core.progress import Progress, track
from sponge_core.term_normalization.ontology import Term, drop_redundant_terms
from sponge_core.term_normalization.quick_form.concept_head import ConceptHead, TrainingSet
from sponge_core.term_normalization.quick_form.ngram_index import NgramIndex, fit_idf, hash_ngrams
from sponge_core.term_normalization.quick_form.pipeline import (
    ExampleModel,
    Featurizer,
    Pipeline,
    Reranker,
    TermVectors,
    hide_examples,
)
from sponge_core.term_normalization.scorer import Tensors, TrainingInputs
from sponge_core.term_normalization.spelling import fold_spelling, title_variants

_WHITENED_DIMENSIONS = 384
_VARIANCE_FLOOR = 0.02
_FOLDS = 4
_RETRIEVAL_BATCH = 512
_RECURRING_SHARE = 0.7
"""The share of a repeated example's weight that treats it as a known term, not as a new one."""
_UNSEEN_WEIGHT = 0.3
"""The reranker's weight on concepts with no example. More costs a little on the other concepts."""


def train_quick_form(inputs: TrainingInputs) -> Tensors:
    """Pre-train on the ontology (in `fine-tune` mode, on the examples), then fine-tune."""
    settings, encoder, ontology, labelled, progress = inputs
    random, size = torch.Generator().manual_seed(settings.seed), len(ontology.concepts)
    counts = Counter((term.concept, fold_spelling(term.text)) for term in labelled)
    distinct = {(t.concept, fold_spelling(t.text)): t for t in sorted(labelled, reverse=True)}
    keys = sorted(counts) if settings.uses_examples else []
    examples = [distinct[key] for key in keys]
    texts = [term.text for term in examples]
    encodings = encoder(texts, progress)
    if settings.mode == "fine-tune":
        pipeline, replay = _pretrain(inputs, examples, encodings, random)
    else:
        titles = drop_redundant_terms(ontology.terms)
        pipeline, replay = _pretrain(inputs, titles, encoder.cached(titles, progress), random)
    if not examples:
        return pipeline.to_tensors()

    vectors = pipeline.featurizer.transform(texts, encodings)
    concepts = torch.tensor([term.concept for term in examples])
    ngrams = hash_ngrams([spelling for _, spelling in keys])
    index = NgramIndex.build(ngrams, pipeline.featurizer.rarity.numpy(), concepts.numpy(), size)
    training_set = TrainingSet(vectors.head_features, concepts)
    head = pipeline.head.finetune_copy(training_set, torch.arange(len(keys)), replay, random)
    tuned = ExampleModel(head, index, np.array([counts[key] for key in keys], dtype=np.float32))
    pipeline = pipeline._replace(examples=tuned, reranker=Reranker(has_examples=True))
    if settings.mode == "both":
        _fit_reranker(pipeline, vectors, replay, random, progress)
    return pipeline.to_tensors()


def _pretrain(
    inputs: TrainingInputs, terms: Sequence[Term], encodings: Tensor, random: torch.Generator
) -> tuple[Pipeline, TrainingSet]:
    """Return a pipeline fitted to `terms`, and the terms as a set for fine-tuning to replay."""
    concept_count, are_titles = len(inputs.ontology.concepts), inputs.settings.mode != "fine-tune"
    variants = title_variants if are_titles else lambda text: {fold_spelling(text)}
    spellings = sorted({(term.concept, text) for term in terms for text in variants(term.text)})
    ngrams = hash_ngrams([text for _, text in spellings])
    concepts = np.array([concept for concept, _ in spellings])
    idf = fit_idf(ngrams, concepts)
    featurizer = Featurizer(*_fit_whitening(encodings), torch.from_numpy(idf))
    vectors = featurizer.transform([term.text for term in terms], encodings)
    training_set = TrainingSet(vectors.head_features, torch.tensor([t.concept for t in terms]))
    head = ConceptHead.pretrain(training_set, concept_count, random)
    index = NgramIndex.build(ngrams, idf, concepts, concept_count)
    return Pipeline(inputs.encoder, featurizer, head, index, Reranker()), training_set


def _fit_whitening(encodings: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean and a whitening PCA. A floor keeps unused dimensions from blowing up."""
    mean = encodings.mean(dim=0, dtype=torch.float32)
    centred = (part.float() - mean for part in encodings.split(4096))
    covariance = sum((part.T @ part for part in centred), torch.zeros(())) / len(encodings)
    variances, axes = torch.linalg.eigh(covariance)
    floor = max(_VARIANCE_FLOOR * variances.mean().item(), 1e-9)
    return mean, (axes / variances.clamp(min=floor).sqrt())[:, -_WHITENED_DIMENSIONS:].contiguous()


def _fit_reranker(
    pipeline: Pipeline,
    vectors: TermVectors,
    replay: TrainingSet,
    random: torch.Generator,
    progress: Progress,
) -> None:
    """Train the reranker on each example twice: as a new term, and as if its concept had none.

    The second view keeps fine-tuning from forgetting the ontology. Both views are scored by a head
    that was not trained on the example. A repeated example is also scored by the head that was,
    since that is how a known term fares when it recurs.
    """

    def retrieve(head: ConceptHead, rows: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        for batch in rows.split(_RETRIEVAL_BATCH) if len(rows) else ():
            yield batch, *pipeline.retrieve(vectors.select(batch), head, leave_out=batch.numpy())

    assert pipeline.examples is not None
    concepts = torch.from_numpy(pipeline.examples.texts.concepts)
    counts = torch.from_numpy(pipeline.examples.counts)
    examples = TrainingSet(vectors.head_features, concepts)
    folds = torch.randperm(len(concepts), generator=random) % _FOLDS
    batches: list[tuple[Tensor, Tensor, Tensor]] = []
    for fold in track(range(min(_FOLDS, len(concepts))), "fine-tuning", progress):
        head = pipeline.head.finetune_copy(examples, torch.where(folds != fold)[0], replay, random)
        batches += retrieve(head, torch.where(folds == fold)[0])
    batches += retrieve(pipeline.examples.head, torch.where(counts > 1)[0])
    rows, candidates, features = map(torch.cat, zip(*batches, strict=True))

    # A term whose concept was not retrieved gets the last target, which means "none".
    hits, places = torch.where(candidates == concepts[rows, None])
    targets = torch.full((len(rows),), candidates.shape[1]).index_put_((hits,), places)
    is_new = torch.arange(len(rows)) < len(concepts)
    shares = torch.where(is_new, 1 - _RECURRING_SHARE * (counts[rows] > 1), _RECURRING_SHARE)
    hits, places = hits[is_new[hits]], places[is_new[hits]]
    unseen_weights = _UNSEEN_WEIGHT / concepts.bincount()[concepts[rows[hits]]].sqrt()
    weights = torch.cat([shares * counts[rows].sqrt(), unseen_weights])
    both_views = torch.cat([features, hide_examples(features[hits], places)])
    pipeline.reranker.fit(both_views, torch.cat([targets, places]), weights, random)
