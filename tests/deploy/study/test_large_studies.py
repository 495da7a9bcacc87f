"""What keeps a study's time and disk in bounds, however many clinics and notes it has."""

import shutil

import pytest

import sponge
from coordinator.planning.planner import Plan
from deploy.study.study_file import StudyFile
from protocol.study.study import Submission
from tests.support.direct import DirectRun, weights_of
from tests.support.studies import write_study


def test_many_clinics_have_jobs_in_proportion(tmp_path):
    def jobs(clinics):
        file = StudyFile.read(sponge.synthesize(tmp_path / str(clinics), clinics=clinics, notes=30))
        pins = {"titles": "0" * 64, "backbone": "0" * 64, "clinics": [*file.study.clinics]}
        return len([*Plan.of(Submission(study=file.for_coordinator(), threads=1, **pins)).tasks()])

    assert jobs(4) == 7 + 8 * 4
    assert jobs(60) - jobs(40) == jobs(40) - jobs(20) == 20 * 11


def test_a_study_chooses_its_evaluations_and_its_most_heads(backbone, tmp_path):
    clinics = {name: {"data": f"{name}.jsonl"} for name in ("south", "north", "east")}
    keys = {"clinics": clinics, "compare": [], "evaluations": {"everywhere": "final", "judges": 1}}
    study = write_study(tmp_path, backbone, {"most_heads": 2, "epochs": 1}, **keys)
    history = DirectRun(study, tmp_path / "run").finish().history
    assert {
        one.name: [clinic for clinic in clinics if (one.id, clinic) in history.evaluations]
        for one in history.checkpoints.values()
    } == {
        "genesis": ["north"],
        "south": ["south", "north", "east"],
        "south/north": ["south", "north", "east"],
        "south/north/east": ["south", "north", "east"],
    }
    assert "dev notes of east," in history.verdicts["south", "north"].cause
    assert [head.name for head in history.latest.heads] == ["genesis", "north", "east"]
    assert sponge.audit_verify(tmp_path / "run").ok
    assert sponge.report(tmp_path / "run").exists()


def test_a_cap_on_the_cache_changes_no_weight(finished, backbone, tmp_path):
    clinics = {name: {"data": f"{name}.jsonl", "max_cache_gb": 5e-5} for name in ("south", "north")}
    study = write_study(tmp_path, backbone, clinics=clinics, compare=[], judging="off")
    run = DirectRun(study, tmp_path / "run")
    run.step()
    assert weights_of(run.path)["south"] == weights_of(finished.path)["south"]
    assert 0 < run.nodes["south"].state.encoded_bytes() <= 50_000


def test_clearing_a_cache_deletes_nothing_else(cli, finished, tmp_path, monkeypatch):
    run = shutil.copytree(finished.path, tmp_path / "run")
    others = {path for path in run.rglob("*") if path.parent.name != "encodings"}
    assert cli("cache", "clear", run / "nodes/east").out != "Freed 0.0 MB.\n"
    assert any(run.glob("nodes/north/encodings/*"))
    assert sponge.clear_cache(run) > 0
    assert set(run.rglob("*")) == others
    cli("cache", "clear", tmp_path).refused("no node's folder")
    monkeypatch.setenv("SPONGE_CACHE", str(tmp_path))
    (tmp_path / "titles").mkdir()
    (tmp_path / "titles/a.safetensors").write_bytes(b"12345")
    assert (sponge.clear_cache(), set(run.rglob("*"))) == (5, others)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--ray-address", "auto"], "HOST:PORT"),
        (["--gpu-share", 2], "from 0 to 1"),
        (["--engine", "grpc", "--gpu-share", 1], "only for --engine flower"),
    ],
)
def test_a_wrong_placement(cli, study, tmp_path, options, words):
    cli("simulate", study, "--out", tmp_path / "run", *options).refused(words)
    assert not (tmp_path / "run").exists()
