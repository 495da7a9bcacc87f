"""Arms, seeds, dry runs and growing label spaces, and what is refused before it starts."""

import shutil

import numpy as np
import pytest
import torch

import sponge
from clinic_node.jobs.node import Node
from coordinator.run_folder import RunFolder
from deploy.study.study_file import StudyFile
from protocol.errors import RefusedError
from sponge_core.data.synthetic import synthetic_categories
from sponge_core.inference.scores import score_notes
from sponge_core.model.files import ModelFiles
from sponge_core.model.sponge import Sponge
from tests.support.direct import DirectRun
from tests.support.studies import write_study


def many(count):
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
    kinds = [[one.kind for one in arm.study.schedules] for arm in arms[:4]]
    assert kinds == [["chain", "local"], ["chain", "local"], ["fedprox"], ["chain"]]
    own = [(one.settings.adapters, one.settings.epochs, one.settings.proximal) for one in arms[:3]]
    assert own == [(3, 2, 0), (0, 2, 0), (3, 1, 0.01)]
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
            {"schedule": "all_orders", "clinics": many(9)},
            ["986,409 training jobs", "five or fewer"],
        ),
        ({"schedule": "all_orders", "clinics": many(7)}, ["109,599 jobs", "50,000", "evaluations"]),
        ({"compare": ["pooled"], "clinics": {"Pooled": {}}}, ["needs the name 'pooled'"]),
    ],
)
def test_nothing_is_made(installed, cli, backbone, tmp_path, keys, words):
    study = write_study(tmp_path, backbone, **keys)
    cli("simulate", study, "--out", tmp_path / "run").refused(*words)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("compare", ["pooled", "s-proto", "fine-tuning"])
def test_a_pilot_refuses_what_is_for_simulation_only(cli, backbone, tmp_path, compare):
    study = write_study(tmp_path, backbone, compare=[compare])
    cli("study", "submit", tmp_path / "pilot", study).refused("for simulation only")


def test_a_hospitals_node_trains_no_backbone(backbone, tmp_path):
    run = DirectRun(write_study(tmp_path, backbone, {"method": "s-proto"}), tmp_path / "run")
    offer = run.history.ready("north")[0]
    run.nodes["north"] = Node(run.nodes["north"].settings.model_copy(update={"simulated": False}))
    with pytest.raises(RefusedError, match="trains the backbone"):
        run.run_job(offer)


def test_a_dry_run_lists_what_is_left_and_writes_nothing(cli, study, finished, tmp_path):
    answer = cli("simulate", study, "--out", tmp_path / "run", "--dry-run")
    assert "15 jobs: 3 to train and 12 to evaluate." in answer.out
    assert not (tmp_path / "run").exists()
    forecast, history = sponge.dry_run(study), finished.history
    done = {
        (one.job.kind, one.job.clinic, history.find(one.job.parent).name) for one in history.jobs
    }
    assert {(job.kind, job.clinic, job.checkpoint) for job in forecast.jobs} == done
    assert min(forecast.seconds, forecast.bytes) > 0
    assert sponge.dry_run(study, finished.path, threads=1).jobs == []
    assert "--out" in cli("simulate", study).err


def test_an_arm_can_be_added_to_a_run_and_not_taken_away(cli, finished, backbone, tmp_path):
    run = shutil.copytree(finished.path, tmp_path / "run")
    more = {"name": "one epoch", "order": "north", "model": {"epochs": 1}}
    DirectRun(write_study(tmp_path, backbone, compare=["local", more]), run).finish()
    first, second = RunFolder(run).histories()
    assert (len(first.jobs), second.complete) == (15, True)
    assert "small study one epoch:\ngenesis" in cli("lineage", run).out
    assert sponge.export(run, second.latest.id[:9], tmp_path / "model").study == second.name
    study = write_study(tmp_path, backbone)
    cli("simulate", study, "--out", run).refused("has the arm 'small study one epoch'")


def test_a_later_study_adds_categories(cli, finished, backbone, notes, tmp_path):
    earlier = sponge.export(finished.path, "latest", tmp_path / "earlier")
    labels, start = ["BLD002", *synthetic_categories(), "EAR004"], {"model": "earlier"}
    keys = {"labels": labels, "genesis": start, "schedule": {"order": "north"}, "compare": []}
    run = DirectRun(write_study(tmp_path, backbone, {"epochs": 1}, **keys), tmp_path / "run")
    genesis = run.finish().history.genesis
    assert (genesis.inherits.checkpoint, genesis.contributors) == (earlier.id, ("south", "north"))
    assert sponge.audit_verify(run.path).ok

    sponge.export(run.path, "genesis", tmp_path / "grown")
    old, new = (Sponge.from_files(ModelFiles.load(tmp_path / n)) for n in ("earlier", "grown"))
    kept = [new.labels.rows[category] for category in old.labels.titles]
    assert len(new.labels) > len(old.labels) + 1
    for name, head in new.heads.items():
        rows = head.every_row(torch.tensor(kept)).flatten()
        assert torch.equal(head.prototypes[rows.to(head.bias.device)], old.heads[name].prototypes)
        assert torch.equal(head.bias[kept], old.heads[name].bias)
        assert head.attention.norm(dim=1).min() > 0.5
    texts = [note.text for note in notes[:8]]
    before, after = (score_notes(m, texts, [None], m.encoder.note)[None].logits for m in (old, new))
    assert np.median(np.abs(after[:, kept] - before)) < 1e-4

    for model, changes, words in (
        ({}, {"labels": labels[2:]}, "categories that labels lacks"),
        ({"prototypes": 3}, {}, "it has prototypes: 2, which cannot change"),
    ):
        study = write_study(tmp_path, backbone, model, **keys | changes)
        cli("simulate", study, "--dry-run").refused("line", words)
