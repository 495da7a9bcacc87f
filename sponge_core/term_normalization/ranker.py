"""Weighs what the heads, the ontology and the examples say of each candidate."""

import torch
from torch import Tensor, nn
from torch.nn import functional

# With no examples to learn from, these weights stand. They were chosen on dev.
_PRIOR = {
    **{"pre-trained": 3.0, "nearest title": 5.0, "mean title": 3.0, "root of titles": 3.0},
    **{"in any title": 3.0, "in the mean title": -1.5, "titles": 0.0},
}
_NONE = 6.0
"""The logit of the right concept being no candidate."""
# Those that learning starts from.
_OF_EXAMPLES = {
    **{"fine-tuned": 10.0, "nearest example": 0.0, "in an example": 0.0, "of an example": 0.0},
    **{"same examples": 8.0, "votes": 1.0, "examples": 0.0, "has examples": 0.0},
}
FROM_THE_ONTOLOGY = len(_PRIOR)
FEATURES = len(_PRIOR) + len(_OF_EXAMPLES)

_HIDDEN, _STEPS, _BATCH, _RATE = 32, 1000, 256, 0.02


class Ranker(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.prior = nn.Parameter(torch.tensor([*_PRIOR.values(), *[0.0] * len(_OF_EXAMPLES)]))
        self.none = nn.Parameter(torch.tensor(_NONE))
        self.inner = nn.Parameter(torch.zeros(2 * FEATURES + 1, _HIDDEN))
        self.outer = nn.Parameter(torch.zeros(_HIDDEN))

    def trust_examples(self) -> None:
        self.prior.data[FROM_THE_ONTOLOGY:] = torch.tensor([*_OF_EXAMPLES.values()])

    def forward(self, features: Tensor) -> Tensor:
        """Logits `[terms, candidates + 1]`, from `[terms, candidates, FEATURES]`."""
        both = torch.cat([features, features - features.amax(dim=1, keepdim=True)], dim=-1)
        learnt = (both @ self.inner[1:] + self.inner[0]).relu() @ self.outer
        return torch.cat(
            [features @ self.prior + learnt, self.none.expand(len(features), 1)], dim=1
        )

    def fit(
        self, features: Tensor, right: Tensor, weights: Tensor, random: torch.Generator
    ) -> None:
        """`right` `[terms]` is each one's candidate. Few terms get few steps, and teach little."""
        self.inner.data = 0.15 * torch.randn(self.inner.shape, generator=random)
        steps = min(_STEPS, len(right))
        optimizer = torch.optim.Adam(self.parameters(), _RATE)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda done: 1 - done / steps)
        for _ in range(steps):
            rows = torch.multinomial(weights, _BATCH, replacement=True, generator=random)
            optimizer.zero_grad()
            functional.cross_entropy(self(features[rows]), right[rows]).backward()
            optimizer.step()
            schedule.step()
