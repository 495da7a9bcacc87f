"""The rules on what a result, a heartbeat or a failure may contain."""

import errno

import numpy as np
import pytest

from clinic_node.privacy.disclosure import (
    calibrated_categories,
    coarse_losses,
    coarse_progress,
    may_average_notes,
    quotable_failure,
    scored_categories,
)
from protocol.study.clinic import Privacy


def test_a_rare_category_is_scored_only_as_one_of_many():
    def shown(counts, **privacy):
        targets = np.arange(40)[:, None] < np.array(counts)
        return scored_categories(targets, np.array(counts), Privacy(**privacy)).tolist()

    assert shown([10, 11]) == shown([1, 11]) == shown([0, 11]) == [False, True]
    assert shown([10, 11], smallest_count=5) == [True, True]
    assert shown([1, 2, 3, 4, 20]) == [True] * 5
    assert shown([1, 2, 3, 4, 20], rare_categories="ignore") == [False] * 4 + [True]


@pytest.mark.parametrize(
    ("counts", "expected"), [([0], ()), ([3, 20], ()), ([11], (0.123,)), ([1] * 5, (0.123,))]
)
def test_losses_are_rounded_and_withheld_over_few_categories(counts, expected):
    assert coarse_losses([0.12345], np.array(counts), Privacy()) == expected


def test_a_rare_category_is_calibrated_only_as_one_of_many():
    def used(counts, **privacy):
        return calibrated_categories(np.array(counts), Privacy(**privacy)).tolist()

    assert used([0, 1, 2, 10, 11]) == [False] * 4 + [True]
    assert used([1, 2, 3, 4, 20]) == [True] * 5
    assert used([1, 2, 3, 4, 20], rare_categories="ignore") == [False] * 4 + [True]


def test_a_mean_over_few_notes_is_withheld():
    assert [may_average_notes(count, Privacy()) for count in (10, 11)] == [False, True]


def test_every_share_of_wins_that_leaves_has_two_digits(finished):
    history = finished.history
    scores = [score for result in history.evaluations.values() for score in result.scores]
    for shares in (
        {share for training in history.trainings.values() for share in training.wins},
        {share for score in scores for share in score.wins},
        {share for score in scores for share in score.prototype_wins},
    ):
        assert shares - {0, 1}
        assert shares == {round(share, 2) for share in shares}


def test_a_heartbeat_gives_a_fixed_stage_and_steps_of_five_percent():
    assert coarse_progress("scoring dev", 13, 97) == ("scoring", 10)
    assert coarse_progress("any other text", 0, 0) == ("", 0)


def test_a_failure_does_not_name_the_cache_file_of_a_note(tmp_path):
    def message(path):
        error = OSError(errno.EACCES, "Permission denied", str(path))
        return quotable_failure(error, tmp_path / "encodings").message

    assert message(tmp_path / "encodings/digest").startswith(f"{tmp_path / 'encodings'}: ")
    assert message(tmp_path / "notes.csv").startswith(f"{tmp_path / 'notes.csv'}: ")
