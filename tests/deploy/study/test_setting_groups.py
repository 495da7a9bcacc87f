"""Tests model settings that a study file writes in groups, as in `training: {head_lr: 0.01}`."""

import pytest

from deploy.study.study_file import StudyFile
from deploy.study.submission import PreparedStudy
from protocol.errors import RefusedError
from tests.support.studies import write_study


def test_a_grouped_study_is_submitted_exactly_as_its_flat_twin(backbone, tmp_path):
    def submissions(model, changes):
        compare = ["local", {"model": changes}, {"method": "s-proto", "model": changes}]
        file = StudyFile.read(write_study(tmp_path, backbone, model, compare=compare))
        return [PreparedStudy.of(arm, threads=1).submission for arm in file.arms]

    flat = submissions(
        {"head_lr": 0.01, "adapters": 3},
        {"head_lr": 0.02, "epochs": 1, "voters": 2},
    )
    grouped = submissions(
        {"training": {"head_lr": 0.01}, "subnetworks": {"adapters": 3}},
        {"training": {"head_lr": 0.02}, "epochs": 1, "head": {"voters": 2}},
    )
    assert [arm.digest for arm in grouped] == [arm.digest for arm in flat]
    assert grouped[1].label == "sponge head_lr=0.02 epochs=1 voters=2"
    models = [arm.study.model for arm in grouped]
    assert [(model["adapters"], model["epochs"], model["head_lr"]) for model in models] == [
        (3, 2, 0.01),
        (3, 1, 0.02),
        (0, 1, 0.02),
    ]


@pytest.mark.parametrize("under_compare", [False, True])
@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["training:", "  patience: 2", "  head_lrr: 1"], "'head_lrr' .* Did you mean 'head_lr'"),
        (["training:", "  patience: 2", "  head_lr: x"], r"'{model}\.training\.head_lr' is 'x'"),
        (["training:", "  patience: 2", "  adapters: 3"], "Move it under 'subnetworks'"),
        (
            ["patience: 2", "training:", "  patience: 3"],
            "'patience' is given both alone and in a group",
        ),
        (["training:", "  patience: 2", "head_lr: x"], r"'{model}\.head_lr' is 'x'"),
        (["training:", "  patience: x", "epoch: 3"], r"'{model}\.epoch'. Did you mean 'epochs'"),
        (["lens: false", "voters: 2", "trainig: {patience: 2}"], "Did you mean 'training'"),
        (["lens: false", "voters: 2", "training: 5"], "'training' must hold settings"),
    ],
)
def test_a_mistake_is_reported_with_its_line_and_key(tmp_path, under_compare, lines, message):
    """The mistake is always on the file's last line."""
    start = ["compare:", "- model:"] if under_compare else ["seed: 1", "model:"]
    text = ["name: a", "clinics: {a: {}}", *start, *(f"    {line}" for line in lines)]
    (path := tmp_path / "study.yaml").write_text("\n".join(text))
    model = r"compare\[0\]\.model" if under_compare else "model"
    with pytest.raises(RefusedError, match=f"line 7: .*{message.format(model=model)}"):
        StudyFile.read(path)
