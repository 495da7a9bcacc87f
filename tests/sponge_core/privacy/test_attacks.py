"""The parts of the attacks: rare words, the rise of true categories, and the category attack."""

import copy
from types import SimpleNamespace

import numpy as np
import pytest

from sponge_core.data.synthetic import synthetic_categories
from sponge_core.privacy.attacks import _rare_words, attack_categories, target_rise
from sponge_core.privacy.scoring import score_attacks


def test_a_rare_word_belongs_to_one_patient_in_any_case():
    texts = [("a", "Quokka fever 12345"), ("a", "quokka again"), ("b", "FEVER, Wombat flu")]
    notes = [SimpleNamespace(patient_id=patient, text=text) for patient, text in texts]
    assert _rare_words(notes) == {"Quokka": notes[0], "again": notes[1], "Wombat": notes[2]}


def test_the_rise_ignores_what_every_note_shares_and_other_categories():
    change = np.array([[5.0, 9.0], [7.0, 1.0], [5.0, 1.0]])
    targets = np.array([[1, 1], [1, 0], [0, 0]], dtype=bool)
    assert target_rise(change, targets) == pytest.approx([4, 2, 0])


def test_an_attack_succeeds_only_if_members_score_higher():
    is_member, scores = np.arange(20) < 10, np.arange(20.0)
    guesses = {"right": -scores, "wrong": scores, "blind": np.zeros(20)}
    attacks = score_attacks("notes", is_member, range(20), guesses)
    assert [(a.auroc.value, a.succeeds) for a in attacks] == [(1, True), (0, False), (0.5, False)]


def test_raised_biases_give_away_the_rare_categories_that_have_notes(model):
    rare, common = synthetic_categories()[:5], synthetic_categories()[5:6]
    notes = [SimpleNamespace(categories={code}) for code in [*rare, *common * 3]]
    child = copy.deepcopy(model)
    has_notes = model.labels.targets([note.categories for note in notes]).any(axis=0)
    child.heads[child.newest_head].bias.data[has_notes] += 1
    biases, moved, shrank = attack_categories(child, model, notes, smallest_count=3)
    assert (biases.members, biases.others) == (5, len(model.labels) - 6)
    assert (biases.succeeds, moved.succeeds, shrank.succeeds) == (True, False, False)
