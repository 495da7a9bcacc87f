"""Tests how a study file's comparisons and seeds become arms, and which ones are refused."""

import shutil

import pytest

import sponge
from clinic_node.jobs.node import Node
from coordinator.run_folder import RunFolder
from deploy.study.study_file import StudyFile
from protocol.errors import RefusedError
from tests.support.direct import InProcessRun
from tests.support.studies import write_study


def many_clinics(count):
    return {f"c{number}": {"data": "north.jsonl"} for number in range(count)}


def test_each_method_and_seed_is_an_arm(backbone, tmp_path):
    compare = ["local", "s-proto", {"method": "s-proto", "kind": "local"}, "fedprox"]
    compare += [{"model": {"lens": False}}]
    study = write_study(tmp_path, backbone, {"adapters": 3}, compare=compare, seeds=[4, 2])
    arms = StudyFile.read(study).arms
    names = ["", " s-proto", " fedprox", " sponge lens=false"]
    assert [(arm.study.name, arm.study.seed) for arm in arms] == [
        (f"small study{name}{mark}", seed)
        for seed, mark in ((4, ""), (2, " seed 2"))
        for name in names
    ]
    kinds = [[schedule.kind for schedule in arm.study.schedules] for arm in arms[:4]]
    assert kinds == [["chain", "local"], ["chain", "local"], ["fedprox"], ["chain"]]
    settings = [arm.settings for arm in arms[:3]]
    assert [(s.adapters, s.epochs, s.proximal) for s in settings] == [
        (3, 2, 0),
        (0, 2, 0),
        (3, 1, 0.01),
    ]
    assert [arm.study.seed for arm in StudyFile.read(study, seed=9).arms] == [9] * 4


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"compare": ["sproto"]}, ["line", "'sproto' is not installed", "mean 's-proto'"]),
        ({"compare": ["locl"]}, ["compare[0].kind", "'local'"]),
        ({"compare": ["broken"]}, ["'broken' cannot be loaded", "lonely:Gone"]),
        ({"compare": [{"method": "lonely", "kind": "fedavg"}]}, ["cannot be averaged", "chain"]),
        ({"compare": [{"model": {"epoch": 3}}]}, ["'compare[0].model.epoch'", "mean 'epochs'"]),
        ({"compare": [{"model": {"backbone": "other"}}]}, ["A node loads one"]),
        ({"compare": ["fedavg", {"kind": "fedavg", "rounds": 2}]}, ["a second 'fedavg'"]),
        ({"model": {"method": "s-proto", "adapters": 2}}, ["s-proto always has adapters: 0"]),
        ({"model": {"adapters": 0}}, ["method: s-proto"]),
        ({"schedule": {"kind": "chain", "first": "north"}}, ["no first", "all_orders"]),
        ({"schedule": {"kind": "all_orders", "first": "east"}}, ["first", "role: evaluate"]),
        ({"seeds": [1, 1]}, ["no seed twice"]),
        ({"analyses": "north/west"}, ["analyses names 'north/west'"]),
        (
            {"schedule": "all_orders", "clinics": many_clinics(9)},
            ["986,409 training jobs", "five or fewer"],
        ),
        (
            {"schedule": "all_orders", "clinics": many_clinics(7)},
            ["109,599 jobs", "50,000", "evaluations"],
        ),
        ({"compare": ["pooled"], "clinics": {"Pooled": {}}}, ["needs the name 'pooled'"]),
    ],
)
def test_a_wrong_comparison_is_refused_and_nothing_is_written(
    installed, cli, backbone, tmp_path, keys, words
):
    study = write_study(tmp_path, backbone, **keys)
    cli("simulate", study, "--out", tmp_path / "run").refused(*words)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("compare", ["pooled", "s-proto", "fine-tuning"])
def test_a_pilot_refuses_what_is_for_simulation_only(cli, backbone, tmp_path, compare):
    study = write_study(tmp_path, backbone, compare=[compare])
    cli("study", "submit", tmp_path / "pilot", study).refused("for simulation only")


def test_a_hospitals_node_trains_no_backbone(backbone, tmp_path):
    run = InProcessRun(write_study(tmp_path, backbone, {"method": "s-proto"}), tmp_path / "run")
    offer = run.history.ready("north")[0]
    run.nodes["north"] = Node(run.nodes["north"].settings.model_copy(update={"simulated": False}))
    with pytest.raises(RefusedError, match="trains the backbone"):
        run.run_job(offer)


def test_an_arm_can_be_added_to_a_run_and_not_taken_away(cli, finished, backbone, tmp_path):
    run = shutil.copytree(finished.path, tmp_path / "run")
    more = {"name": "one epoch", "order": "north", "model": {"epochs": 1}}
    InProcessRun(write_study(tmp_path, backbone, notes=90, compare=["local", more]), run).finish()
    first, second = RunFolder(run).histories()
    assert (len(first.jobs), second.complete) == (15, True)
    assert "small study one epoch:\ngenesis" in cli("lineage", run).out
    assert sponge.export(run, second.latest.id[:9], tmp_path / "model").study == second.name
    study = write_study(tmp_path, backbone, notes=90)
    cli("simulate", study, "--out", run).refused("has the arm 'small study one epoch'")
