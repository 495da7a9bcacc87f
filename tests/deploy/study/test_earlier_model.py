"""Tests a study that starts from an exported model, with `genesis.model`."""

import numpy as np
import torch

import sponge
from deploy.study.study_file import StudyFile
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


def test_grouped_settings_override_those_of_the_earlier_model(cli, finished, backbone, tmp_path):
    sponge.export(finished.path, "latest", tmp_path / "earlier")

    def study(model):
        return write_study(tmp_path, backbone, model, genesis={"model": "earlier"})

    flat = StudyFile.read(study({"head_lr": 0.25})).for_coordinator()
    grouped = StudyFile.read(study({"training": {"head_lr": 0.25}})).for_coordinator()
    assert (grouped, grouped.model["head_lr"]) == (flat, 0.25)
    changed = study({"subnetworks": {"prototypes": 3}})
    cli("simulate", changed, "--dry-run").refused("prototypes: 2, which cannot change")
