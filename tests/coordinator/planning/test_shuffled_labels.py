"""Real training, with one clinic's labels shuffled."""

import json
import random

import sponge
from sponge_core.data.synthetic import synthetic_datasets
from tests.support.direct import InProcessRun
from tests.support.studies import write_notes, write_study


def test_shuffled_labels_are_held_and_honest_ones_are_not(cli, backbone, tmp_path):
    clinics = {name: {"data": f"{name}.jsonl"} for name in "abc"}
    model = {
        "dimensions": 96,
        "epochs": 4,
        "head_lr": 0.05,
        "input_lr": 0.003,
        "batch_size": 4,
        "prototypes": 1,
        "replay_notes": 0,
        "calibrate": False,
    }
    study = write_study(tmp_path, backbone, model, clinics=clinics, compare=[])
    rows = [json.loads(line) for line in synthetic_datasets(1, 600, 0)[0].jsonl.splitlines()]
    for place, name in enumerate("abc"):
        codes = [row["codes"] for row in rows[place::3]]
        if name == "b":
            random.Random(0).shuffle(codes)
        pairs = zip(rows[place::3], codes, strict=True)
        write_notes(tmp_path / f"{name}.jsonl", [{"text": r["text"], "codes": c} for r, c in pairs])
    history = InProcessRun(study, tmp_path / "run").finish().history
    assert history.latest.name == "a/c"
    assert sponge.Operator(tmp_path / "run").status()[0].held == ("a/b",)
    exported = cli("export", tmp_path / "run", "a/b", "--out", tmp_path / "model")
    assert "is held" in exported.err
