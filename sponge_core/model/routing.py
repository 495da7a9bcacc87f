"""Routing: the winner-takes-all choice of a note's input subnetwork and of each category's output.

These are pure functions of distances, and never see a label.
"""

import math

import numpy as np
import torch
from torch import Tensor

_VOTING_TOKENS = 128


def voting_tokens(tokens: Tensor, voter_count: int) -> Tensor:
    """Return the tokens to route on: an even sample, or all if every category votes (count 0)."""
    return tokens[:: math.ceil(len(tokens) / _VOTING_TOKENS)] if voter_count else tokens


def rank_subnetworks(distances: Tensor) -> list[int]:
    """Return the input subnetworks, the one with the most votes first. The earlier wins a tie.

    `distances` is `[subnetworks, outputs, categories]`. Each category votes for the subnetwork
    that comes nearest to any of its prototypes.
    """
    preferred = distances.amin(dim=1).argmin(dim=0)
    votes = torch.bincount(preferred.cpu(), minlength=len(distances)).tolist()
    return sorted(range(len(votes)), key=lambda subnetwork: -votes[subnetwork])


def draw_subnetwork(ranking: list[int], exploration: float, random: np.random.Generator) -> int:
    """Draw an input subnetwork evenly from the top k of `ranking`."""
    return ranking[random.integers(top_k(len(ranking), exploration))]


def draw_outputs(distances: Tensor, exploration: float, random: np.random.Generator) -> Tensor:
    """Draw each category's output evenly from its nearest k, given `[outputs, categories]`."""
    outputs, categories = distances.shape
    places = torch.from_numpy(random.integers(top_k(outputs, exploration), size=(1, categories)))
    ranked = distances.argsort(dim=0, stable=True)
    return ranked.gather(0, places.to(ranked.device))[0]


def top_k(candidates: int, exploration: float) -> int:
    """Return how many candidates may win: all at an exploration rate of 1, the best alone at 0."""
    return 1 + math.ceil(exploration * (candidates - 1))
