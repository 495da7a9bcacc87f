"""Tests what keeps a study's time and disk in bounds, however many clinics it has."""

import sponge
from coordinator.planning.planner import Plan
from deploy.study.study_file import StudyFile
from protocol.study.study import Submission
from tests.support.direct import InProcessRun, weights_of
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
    study = write_study(tmp_path, backbone, {"most_heads": 2, "epochs": 1}, notes=150, **keys)
    history = InProcessRun(study, tmp_path / "run").finish().history
    assert {
        manifest.name: [c for c in clinics if (manifest.id, c) in history.evaluations]
        for manifest in history.checkpoints.values()
    } == {
        "genesis": ["north"],
        "south": ["south", "north", "east"],
        "south/north": ["south", "north", "east"],
        "south/north/east": ["south", "north", "east"],
    }
    assert "dev notes of east," in history.judgements["south", "north"].cause
    assert [head.name for head in history.latest.heads] == ["genesis", "north", "east"]
    assert sponge.audit_verify(tmp_path / "run").ok
    assert sponge.report(tmp_path / "run").exists()


def test_a_cap_on_the_cache_changes_no_weight(finished, backbone, tmp_path):
    clinics = {name: {"data": f"{name}.jsonl", "max_cache_gb": 5e-5} for name in ("south", "north")}
    study = write_study(tmp_path, backbone, notes=90, clinics=clinics, compare=[], judging="off")
    run = InProcessRun(study, tmp_path / "run")
    run.step()
    assert weights_of(run.path)["south"] == weights_of(finished.path)["south"]
    assert 0 < run.nodes["south"].state.encoded_bytes() <= 50_000
