"""A manifest's digest of its weights, and the rounding of its counts."""

from protocol.checkpoints.manifest import rounded_count
from tests.support.pilot.blanks import blank_study


def test_weights_follow_the_tensors_alone():
    _, manifest, _ = blank_study(["a"])
    renamed = manifest.model_copy(update={"software": {}, "clinic": "other"})
    assert (renamed.weights, renamed.id != manifest.id) == (manifest.weights, True)
    assert manifest.model_copy(update={"heads": manifest.heads[1:]}).weights != manifest.weights


def test_counts_leave_rounded():
    assert [rounded_count(count) for count in (1, 14, 15, 656)] == [10, 10, 20, 660]
