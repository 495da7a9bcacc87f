"""The figures that measure how well an attack succeeds."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score, roc_curve

from sponge_core.privacy.scoring import score_attacks


@settings(max_examples=20)
@given(guess=st.lists(st.integers(0, 30), min_size=250, max_size=250), members=st.integers(5, 245))
def test_the_figures_are_scikit_learns(guess, members):
    guess, member = np.array(guess, dtype=float), np.arange(250) < members
    (attack,) = score_attacks("notes", member, range(250), {"guess": guess})
    false, true, _ = roc_curve(member, guess, drop_intermediate=False)
    assert attack.auroc.value == pytest.approx(roc_auc_score(member, guess), abs=1e-4)
    assert attack.tpr_at_1_percent_fpr.value == pytest.approx(true[false <= 0.01].max(), abs=1e-4)


def test_copies_of_a_patients_note_do_not_narrow_the_interval():
    guess, member = np.random.default_rng(0).random(40), np.arange(40) < 20
    once = score_attacks("notes", member, range(40), {"": guess})[0]
    often = score_attacks(
        "notes", member.repeat(9), np.arange(40).repeat(9), {"": guess.repeat(9)}
    )[0]
    assert once.auroc == often.auroc
    assert once.auroc.low < 0.5 < once.auroc.high
    assert score_attacks("notes", member[16:], range(24), {"": guess[16:]}) == []
