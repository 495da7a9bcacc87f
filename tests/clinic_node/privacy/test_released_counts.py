"""Which counts and group means a node may release."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from clinic_node.privacy.disclosure import coarse_counts, groups_to_show
from protocol.study.clinic import Privacy


def test_counts_are_coarse_and_a_rare_one_is_none():
    assert coarse_counts(np.array([0, 1, 10, 11, 26]), Privacy()) == (0, 0, 0, 10, 30)


@given(st.lists(st.integers(0, 8), min_size=1, max_size=6))
def test_no_mean_over_few_categories_can_be_read_or_worked_out(sizes):
    shown = groups_to_show(sizes := np.array(sizes))
    assert (sizes[shown] >= 5).all()
    assert not shown.any() or sizes[~shown].sum() not in range(1, 5)


def test_the_smallest_large_group_is_held_back_to_cover_a_small_one():
    assert groups_to_show(np.array([5, 8, 0])).tolist() == [True, True, False]
    assert groups_to_show(np.array([5, 8, 2])).tolist() == [False, True, False]
