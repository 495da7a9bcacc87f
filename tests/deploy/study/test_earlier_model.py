"""Tests a study that starts from an exported model, with `genesis.model`."""

import shutil
from dataclasses import replace

import numpy as np
import torch

import sponge
from coordinator.origins import Origins
from coordinator.registry.steering import steer
from coordinator.run_folder import RunFolder
from deploy.study.earlier_model import EarlierModel
from deploy.study.study_file import StudyFile
from protocol.rpc.sponge_v1_pb2 import Steering
from sponge_core.data.synthetic import synthetic_categories
from sponge_core.inference.scores import score_notes
from sponge_core.model.files import ModelFiles
from sponge_core.model.sponge import Sponge
from tests.support.direct import InProcessRun
from tests.support.studies import write_study


def test_a_later_study_adds_categories(cli, finished, backbone, notes, tmp_path):
    earlier = sponge.export(finished.path, "latest", tmp_path / "earlier")
    labels, start = ["BLD002", *synthetic_categories(), "EAR004"], {"model": "earlier"}
    keys = {"labels": labels, "genesis": start, "schedule": {"order": "north"}, "compare": []}
    run = InProcessRun(write_study(tmp_path, backbone, {"epochs": 1}, **keys), tmp_path / "run")
    genesis = run.finish().history.genesis
    assert (genesis.inherits.checkpoint, genesis.contributors) == (earlier.id, ("south", "north"))
    assert sponge.audit_verify(run.path).ok

    assert sponge.export(run.path, "genesis", tmp_path / "grown").inherited == ("south", "north")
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


def test_a_withdrawn_model_is_refused_wherever_its_run_is_found(cli, finished, backbone, tmp_path):
    run = shutil.copytree(finished.path, tmp_path / "far/away/run", ignore=lambda *_: ["nodes"])
    sponge.export(run, "latest", model := tmp_path / "earlier")
    assert "Shaped by south, north" in cli("audit", "verify", model).out
    study = write_study(tmp_path, backbone, genesis={"model": "earlier"})
    steer(RunFolder(run).registry, "operator", Steering(action="withdraw", clinic="south"))
    cli("simulate", study, "--out", tmp_path / "later").refused("withdrawn with clinic 'south'")
    for arguments in ((model,), (run, "--model", model)):
        cli("audit", "verify", *arguments).refused("withdrawn", "'south'", status=1)

    shutil.rmtree(run)
    file = StudyFile.read(study)
    (warning,) = file.warnings(file.earlier.origins(tmp_path / "later"))
    assert "could not be checked" in warning
    manifest = model / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"python":"', '"python":"0'))
    cli("simulate", study, "--dry-run").refused("changed since it was signed")


def test_a_model_of_the_first_reading_rules_brings_a_warning_about_splits(finished, tmp_path):
    sponge.export(finished.path, "latest", tmp_path / "earlier")
    today = EarlierModel.read(tmp_path / "earlier")
    labels = today.files.labels
    first = replace(today, files=replace(today.files, labels=labels.with_rules(1)))
    assert "trained on at south, north" in first.warnings("later", labels, Origins())[0]
    assert first.warnings("resumed", labels.with_rules(1), Origins()) == []
    assert today.warnings("later", labels, Origins()) == []


def test_grouped_settings_override_those_of_the_earlier_model(cli, finished, backbone, tmp_path):
    sponge.export(finished.path, "latest", tmp_path / "earlier")

    def study(model):
        return write_study(tmp_path, backbone, model, genesis={"model": "earlier"})

    flat = StudyFile.read(study({"head_lr": 0.25})).for_coordinator()
    grouped = StudyFile.read(study({"training": {"head_lr": 0.25}})).for_coordinator()
    assert (grouped, grouped.model["head_lr"]) == (flat, 0.25)
    changed = study({"subnetworks": {"prototypes": 3}})
    cli("simulate", changed, "--dry-run").refused("prototypes: 2, which cannot change")
