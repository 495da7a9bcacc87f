"""Tests `sponge data synth`."""

import json

import sponge
from deploy.study.study_file import StudyFile


def test_synthetic_clinics_differ_in_size_language_and_mix(cli, tmp_path):
    assert cli("data", "synth", "--out", tmp_path).status == 0
    file = StudyFile.read(tmp_path / "study.yaml")
    paths = [file.data_of(clinic) for clinic in file.study.clinics]
    checks = [json.loads(cli("data", "check", path, "--json").out) for path in paths]
    assert file.study.synthetic
    assert [check["notes"] for check in checks] == [150, 104, 72, 50]
    assert len({tuple(check["labels"])[:3] for check in checks}) == 4
    assert not any(check["unmapped"] or check["warnings"] for check in checks)
    for word in ("allergies", "alergias", "Allergien", "Аллергии"):
        assert sum(word in path.read_text("utf-8") for path in paths) == 1


def test_synthetic_notes_follow_the_seed_and_replace_nothing(cli, tmp_path):
    def notes(name, seed):
        return (
            sponge.synthesize(tmp_path / name, seed=seed).with_name("north-en.jsonl").read_bytes()
        )

    assert notes("a", 0) == notes("b", 0) != notes("c", 1)
    cli("data", "synth", "--out", tmp_path / "a", "--seed", 1).refused("already holds")
    cli("data", "synth", "--out", tmp_path / "d", "--clinics", 0).refused("--clinics is 0")
