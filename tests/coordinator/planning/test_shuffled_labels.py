"""Real training, with one clinic's labels shuffled."""

import random

import sponge
from tests.support.direct import InProcessRun
from tests.support.studies import write_notes, write_study

# Each note is one word that gives its category away, so that even a random backbone learns it, and
# the verdicts do not hang on the processor's rounding.
WORDS = {"CIR007": "hypertension", "END002": "diabetes", "RSP002": "pneumonia", "RSP009": "asthma"}


def test_shuffled_labels_are_held_and_honest_ones_are_not(cli, backbone, tmp_path):
    clinics = {name: {"data": f"{name}.jsonl"} for name in "abc"}
    model = {"epochs": 4, "head_lr": 0.05, "batch_size": 4, "replay_notes": 0, "calibrate": False}
    study = write_study(tmp_path, backbone, model, clinics=clinics, labels=[*WORDS], compare=[])
    for name in "abc":
        codes = [*WORDS] * 15
        texts = [f"{WORDS[code]} {name}{number}" for number, code in enumerate(codes)]
        if name == "b":
            random.Random(0).shuffle(codes)
        splits = ["train"] * 32 + ["dev"] * 24 + ["test"] * 4
        rows = zip(texts, codes, splits, strict=True)
        notes = [{"text": text, "codes": code, "split": split} for text, code, split in rows]
        write_notes(tmp_path / f"{name}.jsonl", notes)
    history = InProcessRun(study, tmp_path / "run").finish().history
    assert history.latest.name == "a/c"
    assert sponge.Operator(tmp_path / "run").status()[0].held == ("a/b",)
    exported = cli("export", tmp_path / "run", "a/b", "--out", tmp_path / "model")
    assert "is held" in exported.err
