"""A method that another package wrote for commit ba9e523 still plugs in."""

from pathlib import Path

import pytest
import yaml

import deploy
from tests.stored import surface
from tests.stored.release import BACKBONE
from tests.stored.user import edit, enrolled, needed, take_turns

SETTINGS = surface.stored()["settings"]


@pytest.mark.parametrize("case", SETTINGS["defaults"], ids=lambda case: str(case["given"]))
def test_every_setting_keeps_its_default(case):
    settings = deploy.ModelSettings(**case["given"])
    expected = SETTINGS["defaults"][0]["values"] | case["values"]
    assert {key: getattr(settings, key) for key in expected} == expected


def test_every_setting_is_a_keyword_and_an_attribute():
    assert set(SETTINGS["others"]) == set(SETTINGS["defaults"][0]["values"])
    for key, value in SETTINGS["others"].items():
        assert getattr(deploy.ModelSettings(**{key: value}), key) == value, key


def test_the_base_classes_keep_their_defaults():
    method = deploy.Method()
    assert (method.fixed, method.defaults, method.can_be_averaged) == ({}, {}, True)
    assert issubclass(method.head(), deploy.Head)


@pytest.fixture
def plugged_study(release, monkeypatch):
    """Installs `plugged_in.py` as pip would, and gives a study that names it."""
    (about := Path("site/plugged_in-1.dist-info")).mkdir(parents=True)
    (about / "METADATA").write_text("Name: plugged-in\nVersion: 1\n")
    points = "[sponge.methods]\nplugged-in = tests.stored.plugged_in:Token\n"
    (about / "entry_points.txt").write_text(points)
    monkeypatch.syspath_prepend(about.parent.absolute())
    model = yaml.safe_load(Path("study/study.yaml").read_text())["model"]
    del model["epochs"]
    model |= {"method": "plugged-in", "options": {"sharpness": 15}}
    return edit("study/study.yaml", model=model, clinics={"east": {"data": "east.jsonl"}})


def test_a_method_trains_predicts_and_explains(plugged_study):
    coordinator, operator = deploy.Coordinator("pilot"), deploy.Operator("pilot")
    with coordinator.serve():
        name = operator.submit(plugged_study, threads=1).name
        east = enrolled("east", "east", coordinator.invite("east"), BACKBONE)
        take_turns({"east": east}, lambda: needed(operator, name))
    assert deploy.export("pilot", "latest", "plugged", study=name).sequence == "east"
    Path("note.txt").write_text("Fever and a productive cough.")
    (row,) = deploy.predict("plugged", "note.txt", top=1)
    (diagnosis,) = deploy.explain("plugged", "note.txt", top=1)[0].diagnoses
    assert (diagnosis.code, diagnosis.prototype) == (row.code, 1)
    assert diagnosis.highlights


def test_a_method_holds_a_study_to_its_terms(plugged_study):
    with pytest.raises(ValueError, match="prototypes"):
        deploy.ModelSettings(method="plugged-in", prototypes=2)
    with pytest.raises(deploy.BAD_INPUT, match="plugged-in"):
        deploy.dry_run(edit(plugged_study, schedule="fedavg"))
