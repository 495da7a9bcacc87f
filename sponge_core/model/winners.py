"""Winner takes all. These are pure functions of distances, and never see a label."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor


class Winner(NamedTuple):
    subnetwork: int
    """The note's input subnetwork."""
    outputs: Tensor
    """`[categories]`: each category's output subnetwork."""


def ranked_subnetworks(distances: Tensor) -> list[int]:
    """Input subnetworks by how many categories prefer them. A tie goes to the earlier one.

    `distances` is `[subnetworks, outputs, categories]`.
    """
    preferred = distances.amin(dim=1).argmin(dim=0)
    votes = torch.bincount(preferred.cpu(), minlength=len(distances)).tolist()
    return sorted(range(len(votes)), key=lambda subnetwork: -votes[subnetwork])


def choose(distances: Tensor) -> Winner:
    """The input subnetwork with most votes, and there each category's nearest prototype."""
    subnetwork = ranked_subnetworks(distances)[0]
    return Winner(subnetwork, distances[subnetwork].argmin(dim=0))


def explore(distances: Tensor, reach: float, random: np.random.Generator) -> Winner:
    """Draw each winner evenly from the top k, where k is the share `reach` of its rivals."""
    subnetworks, outputs, categories = distances.shape
    subnetwork = ranked_subnetworks(distances)[random.integers(top_k(subnetworks, reach))]
    places = torch.from_numpy(random.integers(top_k(outputs, reach), size=(1, categories)))
    ranked = distances[subnetwork].argsort(dim=0, stable=True)
    return Winner(subnetwork, ranked.gather(0, places.to(ranked.device))[0])


def top_k(rivals: int, reach: float) -> int:
    """Falls evenly from all `rivals` at a reach of 1 to the best alone at 0."""
    return 1 + math.ceil(reach * (rivals - 1))
