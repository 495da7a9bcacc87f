"""How the quick form scores a term: featurize it, retrieve candidate concepts, and rerank them."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sponge_core.backbone.loading import MODULE_CREATION_LOCK
from sponge_core.term_normalization.encoder import TermEncoder
from sponge_core.term_normalization.quick_form import ngram_index
from sponge_core.term_normalization.quick_form.concept_head import ConceptHead
from sponge_core.term_normalization.quick_form.ngram_index import Floats, Integers, NgramIndex
from sponge_core.term_normalization.scorer import Tensors
from sponge_core.term_normalization.spelling import fold_spelling

# The features in order, each with its initial weight. The weights were chosen on the dev split.
_ONTOLOGY_WEIGHTS = {
    **{"pre-trained head": 3.0, "nearest title": 5.0, "mean centroid": 3.0, "root centroid": 3.0},
    **{"share in any title": 3.0, "share in the mean title": -1.5, "title count": 0.0},
}
_EXAMPLE_WEIGHTS = {
    **{"fine-tuned head": 10.0, "nearest example": 0.0, "share in an example": 0.0},
    **{"share of an example": 0.0, "identical examples": 8.0, "votes": 1.0},
    **{"example count": 0.0, "has examples": 0.0},
}
_FIRST_EXAMPLE_FEATURE = len(_ONTOLOGY_WEIGHTS)
FEATURE_COUNT = len(_ONTOLOGY_WEIGHTS) + len(_EXAMPLE_WEIGHTS)
_NO_CANDIDATE_LOGIT = 6.0
_HIDDEN, _MOST_STEPS, _BATCH, _LEARNING_RATE = 32, 1000, 256, 0.02
_CANDIDATES = 16
_NGRAM_PROJECTION_WIDTH = 1024
_SAME_SPELLING_COSINE = 0.995


class Reranker(nn.Module):
    """A linear model with preset weights, plus a small network that only examples train."""

    def __init__(self, has_examples: bool = False) -> None:
        super().__init__()
        weights = [weight if has_examples else 0.0 for weight in _EXAMPLE_WEIGHTS.values()]
        with MODULE_CREATION_LOCK:
            self.prior = nn.Parameter(torch.tensor([*_ONTOLOGY_WEIGHTS.values(), *weights]))
            self.none = nn.Parameter(torch.tensor(_NO_CANDIDATE_LOGIT))
            self.inner = nn.Parameter(torch.zeros(2 * FEATURE_COUNT + 1, _HIDDEN))
            self.outer = nn.Parameter(torch.zeros(_HIDDEN))

    def forward(self, features: Tensor) -> Tensor:
        """Map `[terms, candidates, features]` to a logit per candidate, and a last for "none"."""
        inputs = torch.cat([features, features - features.amax(dim=1, keepdim=True)], dim=-1)
        correction = (inputs @ self.inner[1:] + self.inner[0]).relu() @ self.outer
        logits = features @ self.prior + correction
        return torch.cat([logits, self.none.expand(len(features), 1)], dim=1)

    def fit(
        self, features: Tensor, targets: Tensor, weights: Tensor, random: torch.Generator
    ) -> None:
        """Learn each term's right candidate, `targets` `[terms]`. Few terms get few steps."""
        self.inner.data = 0.15 * torch.randn(self.inner.shape, generator=random)
        steps = min(_MOST_STEPS, len(targets))
        optimizer = torch.optim.Adam(self.parameters(), _LEARNING_RATE)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda done: 1 - done / steps)
        for _ in range(steps):
            rows = torch.multinomial(weights, _BATCH, replacement=True, generator=random)
            optimizer.zero_grad()
            functional.cross_entropy(self(features[rows]), targets[rows]).backward()
            optimizer.step()
            schedule.step()


def hide_examples(features: Tensor, targets: Tensor) -> Tensor:
    """Return the features as if each term's right candidate, `targets`, had no examples."""
    terms, hidden, tuned = torch.arange(len(targets)), features.clone(), _FIRST_EXAMPLE_FEATURE
    right = features[terms, targets]
    hidden[terms, targets, tuned] = torch.minimum(right[:, 0], right[:, tuned])
    hidden[terms, targets, tuned + 1 :] = 0
    return hidden


class TermVectors(NamedTuple):
    """Terms as unit vectors of meaning (whitened embeddings) and of spelling (IDF n-grams)."""

    embeddings: Tensor
    ngrams: ngram_index.Sparse
    ngram_norms: Floats

    def head_features(self, rows: Tensor) -> Tensor:
        """Return a `ConceptHead`'s input for these rows: both vectors, dense and side by side."""
        spelling = ngram_index.random_projection(self.ngrams[rows.numpy()], _NGRAM_PROJECTION_WIDTH)
        return torch.cat([self.embeddings[rows], torch.from_numpy(spelling)], dim=1)

    def select(self, rows: Tensor) -> Self:
        """Return the terms in these rows."""
        numbers = rows.numpy()
        return type(self)(self.embeddings[rows], self.ngrams[numbers], self.ngram_norms[numbers])


class Featurizer(NamedTuple):
    """The statistics that turn terms into `TermVectors`. The field names are tensor keys."""

    mean: Tensor
    whitening: Tensor
    rarity: Tensor
    """The IDF of each n-gram."""

    def transform(self, texts: Sequence[str], encodings: Tensor) -> TermVectors:
        """Return the vectors of `texts`, whose `encodings` come from a `TermEncoder`."""
        whitened = [(part.float() - self.mean) @ self.whitening for part in encodings.split(4096)]
        ngrams = ngram_index.hash_ngrams([fold_spelling(text) for text in texts])
        spelling = ngram_index.idf_vectors(ngrams, self.rarity.numpy())
        return TermVectors(functional.normalize(torch.cat(whitened)), *spelling)


class ExampleModel(NamedTuple):
    """What labelled examples add: a fine-tuned head, their distinct texts, and each one's count."""

    head: ConceptHead
    texts: NgramIndex
    counts: Floats

    def spelling_features(
        self, terms: TermVectors, candidates: Integers, leave_out: Integers | None
    ) -> list[Floats]:
        """Return the reranker's features that compare terms with their candidates' examples."""
        shape, concepts = candidates.shape, self.texts.concepts
        _, matches = self.texts.match(terms.ngrams, terms.ngram_norms, candidates)
        counts = self.counts[matches.texts]
        totals = np.bincount(concepts, self.counts, self.texts.concept_count)[candidates]
        if leave_out is not None:
            counts = counts - (matches.texts == leave_out[matches.slots // shape[1]])
            totals = totals - (candidates == concepts[leave_out, None])
        cosines, coverage = matches.cosines, matches.coverage
        similarities = (cosines, coverage, cosines**2 / coverage)
        votes = (counts * (cosines > _SAME_SPELLING_COSINE), np.sqrt(counts) * cosines**4)
        maxima = [matches.max_by_candidate(values * (counts > 0), shape) for values in similarities]
        sums = [np.bincount(matches.slots, vote, candidates.size).reshape(shape) for vote in votes]
        return [*maxima, *map(np.log1p, sums), np.log1p(totals) / 4, totals > 0]


class Pipeline(NamedTuple):
    """The `Scorer` of `--form quick`. Its `head` and `titles` come from the ontology."""

    encoder: TermEncoder
    featurizer: Featurizer
    head: ConceptHead
    titles: NgramIndex
    reranker: Reranker
    examples: ExampleModel | None = None

    @torch.no_grad()
    def top_concepts(self, texts: Sequence[str], count: int) -> tuple[Tensor, Tensor]:
        """Return the best concepts' probabilities and numbers, both `[texts, up to count]`."""
        terms = self.featurizer.transform(texts, self.encoder(texts))
        tuned_head = self.examples.head if self.examples else None
        candidates, features = self.retrieve(terms, tuned_head, max(count, _CANDIDATES))
        probabilities = self.reranker(features).softmax(dim=1)[:, :-1]
        scores, places = probabilities.topk(min(count, features.shape[1]))
        return scores, candidates.gather(1, places)

    @torch.no_grad()
    def retrieve(
        self,
        terms: TermVectors,
        tuned_head: ConceptHead | None,
        count: int = _CANDIDATES,
        leave_out: Integers | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Return candidate concepts `[terms, count]`, and their features for the reranker.

        In training the terms are examples. `leave_out` then has each term's number among the
        example texts, and that text counts once less, so that no term finds itself.
        """
        inputs = terms.head_features(torch.arange(len(terms.embeddings)))
        pretrained = self.head.cosines(functional.normalize(inputs))
        tuned = tuned_head.cosines(tuned_head.project(inputs)) if tuned_head else pretrained
        scores = 3 * torch.from_numpy(self.titles.retrieval_scores(terms.ngrams)) + pretrained
        scores += (5 if tuned_head else 2) * tuned
        example_counts = self.examples.texts.text_counts if self.examples else 0
        has_text = self.titles.text_counts + example_counts > 0
        scores = scores.masked_fill(torch.from_numpy(~has_text), -torch.inf)
        candidates = scores.topk(min(count, int(has_text.sum()))).indices

        concepts = candidates.numpy()
        concept_features, matches = self.titles.match(terms.ngrams, terms.ngram_norms, concepts)
        columns = [
            pretrained.gather(1, candidates).numpy(),
            matches.max_by_candidate(matches.cosines, concepts.shape),
            *concept_features.transpose(2, 0, 1),
            np.log1p(self.titles.text_counts[concepts]) / 5,
        ]
        if self.examples:
            columns.append(tuned.gather(1, candidates).numpy())
            columns += self.examples.spelling_features(terms, concepts, leave_out)
        features = torch.from_numpy(np.stack(columns, axis=-1, dtype=np.float32))
        return candidates, functional.pad(features, (0, FEATURE_COUNT - features.shape[-1]))

    def to_tensors(self) -> Tensors:
        """Return the weights file's tensors. `senses` is the featurizer's key in that file."""
        parts = {"senses": self.featurizer._asdict(), "ranker": self.reranker.state_dict()}
        retrievers, tensors = {"": (self.head, self.titles)}, {}
        if self.examples:
            retrievers["tuned "] = self.examples.head, self.examples.texts
            tensors["counts"] = torch.from_numpy(self.examples.counts)
        for prefix, (head, index) in retrievers.items():
            parts[f"{prefix}head"] = {k: v.half() for k, v in head.state_dict().items()}
            parts[f"{prefix}index"] = {k: torch.from_numpy(v) for k, v in index.to_arrays().items()}
        return tensors | {f"{name}.{k}": v for name, part in parts.items() for k, v in part.items()}

    @classmethod
    def from_tensors(cls, encoder: TermEncoder, concept_count: int, tensors: Tensors) -> Self:
        """Rebuild a pipeline from the result of `to_tensors`."""

        def part(name: str) -> Tensors:
            return {k.partition(".")[2]: v for k, v in tensors.items() if k.startswith(f"{name}.")}

        def retriever(prefix: str) -> tuple[ConceptHead, NgramIndex]:
            head = ConceptHead(*tensors[f"{prefix}head.rows"].shape)
            head.load_state_dict(part(f"{prefix}head"))
            arrays = {key: tensor.numpy() for key, tensor in part(f"{prefix}index").items()}
            return head, NgramIndex.from_arrays(arrays, concept_count)

        reranker, examples = Reranker(), None
        reranker.load_state_dict(part("ranker"))
        if "counts" in tensors:
            examples = ExampleModel(*retriever("tuned "), tensors["counts"].numpy())
        return cls(encoder, Featurizer(**part("senses")), *retriever(""), reranker, examples)
