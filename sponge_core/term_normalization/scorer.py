"""The interface of a term model's scorers, and the simplest of them: zero-shot nearest term."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn import functional

from sponge_core.progress import Progress
from sponge_core.term_normalization.encoder import TermEncoder
from sponge_core.term_normalization.ontology import Ontology, Term, drop_redundant_terms
from sponge_core.term_normalization.settings import TermSettings

Tensors = dict[str, Tensor]


class TrainingInputs(NamedTuple):
    """Everything that a scorer is trained from."""

    settings: TermSettings
    encoder: TermEncoder
    ontology: Ontology
    examples: Sequence[Term]
    progress: Progress


class Scorer(Protocol):
    """Ranks an ontology's concepts for a term. A scorer is loaded from its trained `Tensors`."""

    def top_concepts(self, texts: Sequence[str], count: int) -> tuple[Tensor, Tensor]:
        """Return scores from 0 to 1 and their concepts, both `[texts, up to count]`, best first."""


class ZeroShotScorer:
    """Scores a concept by the cosine of its nearest term in the backbone's embedding space."""

    def __init__(self, encoder: TermEncoder, concept_count: int, tensors: Tensors) -> None:
        self._encoder, self._concept_count = encoder, concept_count
        self._vectors = functional.normalize(tensors["vectors"].float())
        self._concepts = tensors["concepts"]

    def top_concepts(self, texts: Sequence[str], count: int) -> tuple[Tensor, Tensor]:
        """Return the highest cosines and their concepts."""
        top = self._encoder(texts)[:, -self._vectors.shape[1] :].float()
        cosines = functional.normalize(top) @ self._vectors.T
        scores = torch.zeros(len(texts), self._concept_count)
        scores.scatter_reduce_(1, self._concepts.expand(len(texts), -1), cosines, "amax")
        return scores.clamp(max=1).topk(min(count, self._concept_count))


def train_zero_shot(inputs: TrainingInputs) -> Tensors:
    """Embed the ontology's terms with the backbone's top layer. Nothing is learnt."""
    terms = drop_redundant_terms(inputs.ontology.terms)
    top = inputs.encoder.cached(terms, inputs.progress)[:, -inputs.encoder.backbone.hidden :]
    return {"vectors": top, "concepts": torch.tensor([term.concept for term in terms])}
