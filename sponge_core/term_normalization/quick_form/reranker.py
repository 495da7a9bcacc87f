"""The reranker, which turns the features of a term's candidate concepts into logits."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from sponge_core.backbone.loading import MODULE_CREATION_LOCK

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
