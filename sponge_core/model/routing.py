"""Winner takes all. These are pure functions of distances, and never see a label."""

import math

import numpy as np
import torch
from torch import Tensor

_VOTING_TOKENS = 128


def voting_tokens(tokens: Tensor, voters: int) -> Tensor:
    """A vote by a few categories is also on an even sample of the tokens. Both save time."""
    return tokens[:: math.ceil(len(tokens) / _VOTING_TOKENS)] if voters else tokens


def ranked_subnetworks(distances: Tensor) -> list[int]:
    """Input subnetworks by how many categories prefer them. A tie goes to the earlier one.

    `distances` is `[subnetworks, outputs, categories]`.
    """
    preferred = distances.amin(dim=1).argmin(dim=0)
    votes = torch.bincount(preferred.cpu(), minlength=len(distances)).tolist()
    return sorted(range(len(votes)), key=lambda subnetwork: -votes[subnetwork])


def draw_subnetwork(distances: Tensor, reach: float, random: np.random.Generator) -> int:
    """Evenly from the top k, where k is the share `reach` of its rivals."""
    return ranked_subnetworks(distances)[random.integers(top_k(len(distances), reach))]


def draw_outputs(distances: Tensor, reach: float, random: np.random.Generator) -> Tensor:
    """`[categories]`, likewise, from `[outputs, categories]`."""
    outputs, categories = distances.shape
    places = torch.from_numpy(random.integers(top_k(outputs, reach), size=(1, categories)))
    ranked = distances.argsort(dim=0, stable=True)
    return ranked.gather(0, places.to(ranked.device))[0]


def top_k(rivals: int, reach: float) -> int:
    """Falls evenly from all `rivals` at a reach of 1 to the best alone at 0."""
    return 1 + math.ceil(reach * (rivals - 1))
