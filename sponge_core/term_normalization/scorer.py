"""What every form of term model is."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from sponge_core.progress import Progress
from sponge_core.term_normalization.encoder import TermEncoder
from sponge_core.term_normalization.ontology import Ontology, Term, varied
from sponge_core.term_normalization.settings import TermSettings

Tensors = dict[str, Tensor]


class Scorer(ABC):
    @abstractmethod
    def __init__(self, encoder: TermEncoder, concepts: int, tensors: Tensors) -> None:
        """`tensors` is what `train` gave."""

    @classmethod
    @abstractmethod
    def train(
        cls,
        settings: TermSettings,
        encoder: TermEncoder,
        ontology: Ontology,
        examples: Sequence[Term],
        progress: Progress,
    ) -> Tensors: ...

    @abstractmethod
    def best(self, texts: Sequence[str], count: int) -> tuple[Tensor, Tensor]:
        """Scores from 0 to 1 and their concepts, both `[texts, up to count]`, the best first."""


class NearestTerm(Scorer):
    """Zero-shot: a concept scores the cosine of its nearest term."""

    def __init__(self, encoder: TermEncoder, concepts: int, tensors: Tensors) -> None:
        self._encoder, self._size = encoder, concepts
        self._vectors = functional.normalize(tensors["vectors"].float())
        self._concepts = tensors["concepts"]

    @classmethod
    def train(
        cls,
        settings: TermSettings,
        encoder: TermEncoder,
        ontology: Ontology,
        examples: Sequence[Term],
        progress: Progress,
    ) -> Tensors:
        terms = varied(ontology.terms)
        vectors = encoder.public(terms, progress)[:, -encoder.backbone.hidden :]
        return {"vectors": vectors, "concepts": torch.tensor([term.concept for term in terms])}

    def best(self, texts: Sequence[str], count: int) -> tuple[Tensor, Tensor]:
        top = self._encoder(texts)[:, -self._vectors.shape[1] :].float()
        cosines = functional.normalize(top) @ self._vectors.T
        owners = self._concepts.expand(len(texts), -1)
        nearest = torch.zeros(len(texts), self._size).scatter_reduce_(1, owners, cosines, "amax")
        scores, concepts = nearest.clamp(max=1).topk(min(count, self._size))
        return scores, concepts


def under(prefix: str, tensors: Tensors) -> Tensors:
    return {
        k.removeprefix(f"{prefix}."): v for k, v in tensors.items() if k.startswith(f"{prefix}.")
    }


def named(prefix: str, tensors: Tensors) -> Tensors:
    return {f"{prefix}.{key}": value for key, value in tensors.items()}
