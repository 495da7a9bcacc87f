"""Routing picks the subnetwork that the note's likeliest categories vote for, with no label."""

import numpy as np
import pytest
import torch

from sponge_core.model.routing import (
    draw_outputs,
    draw_subnetwork,
    rank_subnetworks,
    top_k,
    voting_tokens,
)
from sponge_core.model.settings import ModelSettings
from sponge_core.model.sponge import NoteInput
from sponge_core.training.trainer import Example, Trainer


def test_the_default_profile_has_competition_at_every_level():
    settings = ModelSettings()
    assert min(settings.adapters, settings.projections, settings.prototypes) > 1


def test_exploration_narrows_from_all_candidates_to_the_best():
    distances = torch.rand((6, 3, 40), generator=torch.Generator().manual_seed(0))
    random = np.random.default_rng(0)
    ranking = rank_subnetworks(distances)
    drawn = [{draw_subnetwork(ranking, rate, random) for _ in range(200)} for rate in (1, 0.4, 0)]
    assert [len(winners) for winners in drawn] == [6, 3, 1]
    assert drawn[2] == {ranking[0]}
    assert torch.equal(draw_outputs(distances[0], 0, random), distances[0].argmin(dim=0))


def test_categories_vote_by_their_nearest_prototype_and_the_earlier_wins_a_tie():
    distances = torch.ones(4, 2, 4)
    distances[0] = 0.6  # Nearest on average, but never the nearest.
    for category, subnetwork in enumerate([3, 2, 1, 2]):
        distances[subnetwork, category % 2, category] = 0.5
    assert rank_subnetworks(distances) == [2, 1, 3, 0]


def test_any_exploration_lets_a_second_candidate_win():
    assert [top_k(4, rate) for rate in (0, 0.01, 0.5, 0.7, 1)] == [1, 2, 3, 4, 4]


def test_the_voting_sample_spans_the_whole_note():
    tokens = torch.arange(1000)
    assert voting_tokens(tokens, voter_count=8).tolist() == list(range(0, 1000, 8))
    assert voting_tokens(tokens, voter_count=0).tolist() == tokens.tolist()
    assert voting_tokens(tokens[:128], voter_count=8).tolist() == list(range(128))


def test_exploration_falls_evenly_and_then_ends(model):
    trainer = Trainer(model, model.heads["genesis"], 20, True, np.random.default_rng(0))
    rates = []
    for trainer.steps_done in range(6):
        rates.append(trainer.exploration_rate)
    assert rates == [1, 0.75, 0.5, 0.25, 0, 0]


@pytest.fixture
def disagreeing(model):
    """Return a model with two clinics' heads, random enough to prefer different subnetworks."""
    generator = torch.Generator().manual_seed(0)
    tensors = [*model.inputs.tensors().values()]
    tensors += [*model.add_head("north").matrices, *model.add_head("south").matrices]
    for tensor in tensors:
        tensor.data += 0.3 * torch.randn(tensor.shape, generator=generator).to(tensor)
    return model


@torch.no_grad()
def test_the_newest_heads_likeliest_categories_vote_in_all_heads(disagreeing, notes):
    model, heads = disagreeing, [disagreeing.heads[name] for name in ("north", "south")]
    for note in notes[:8]:
        encoding = model.encoder.note(note.text[:120])
        vectors = model.inputs.all_token_vectors(encoding, encoding.text_tokens())
        voters = heads[1].voters(heads[1].apply_lens(vectors), 8)
        assert len(voters) < len(model.labels)
        distances = torch.cat(
            [head.distances(head.apply_lens(vectors), voters) for head in heads], dim=1
        )
        assert model.route(NoteInput(encoding), heads) == rank_subnetworks(distances)


def test_training_routes_as_prediction_does_whatever_the_labels(disagreeing, notes):
    model, head = disagreeing, disagreeing.heads["south"]
    model.settings = model.settings.model_copy(update={"token_dropout": 0})
    trainer = Trainer(model, head, 1, False, np.random.default_rng(0))
    encoding = model.encoder.note(notes[0].text)
    labels = np.eye(len(model.labels), dtype=bool)
    winners = {trainer.backward(Example(encoding, targets, 1)).subnetwork for targets in labels}
    assert winners == {model.forward(NoteInput(encoding), [head]).subnetwork}
