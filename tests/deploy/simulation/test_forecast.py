"""Tests the jobs, time and disk space that `sponge simulate --dry-run` foresees."""

import shutil
from dataclasses import replace

import pytest

import sponge
from coordinator.run_folder import RunFolder
from deploy.simulation.forecast import estimate
from deploy.simulation.preparation import PreparedSimulation
from sponge_core.training.machine_speed import Cost, MachineSpeed
from tests.support.direct import InProcessRun
from tests.support.studies import write_study

FREE = Cost(0, 0)
# Seconds for each note and for each character: to encode, to train and to score.
SPEED = MachineSpeed(Cost(7, 0), Cost(1, 0.01), Cost(0.5, 0))
SPLITS = {"train": (40, 4000), "dev": (10, 1000), "test": (20, 2000)}


def forecast_for(study, run, speed=SPEED, scale=1):
    """Estimate as if each clinic had `scale` times the notes of `SPLITS`."""
    simulation = PreparedSimulation.prepare(study, RunFolder(run), None, 1)
    splits = {split: (scale * notes, scale * length) for split, (notes, length) in SPLITS.items()}
    sizes = {c: replace(notes, splits=splits) for c, notes in simulation.sizes.items()}
    speeds = {arm.name: speed for arm in simulation.arms}
    return estimate(replace(simulation, sizes=sizes), speeds)


def seconds_by_job(forecast):
    return {(job.kind, job.clinic, job.checkpoint): job.seconds for job in forecast.jobs}


def time_outside_jobs(forecast):
    return forecast.seconds - sum(job.seconds for job in forecast.jobs)


def test_it_lists_the_jobs_of_a_real_run_and_writes_nothing(cli, study, finished, tmp_path):
    answer = cli("simulate", study, "--out", tmp_path / "run", "--dry-run")
    assert "15 jobs: 3 to train and 12 to evaluate." in answer.out
    assert not (tmp_path / "run").exists()
    history = finished.history
    jobs = [finished_job.job for finished_job in history.jobs]
    done = {(job.kind, job.clinic, history.find(job.parent).name) for job in jobs}
    assert seconds_by_job(forecast_for(study, tmp_path / "run")).keys() == done
    assert "--out" in cli("simulate", study).err


@pytest.mark.parametrize(
    ("model", "scale", "training"),
    [
        # An epoch is 40 notes and 4,000 characters (80 s), and 20 replayed pseudo-notes of 6 s.
        # Calibration scores the 10 dev notes once (5 s).
        ({"epochs": 1}, 1, 200 + 5),
        ({"epochs": 3}, 1, 3 * 200 + 5),
        ({"epochs": 3}, 2, 2 * (3 * 200 + 5)),
        ({"epochs": 3, "patience": 1}, 1, 3 * 200 + 4 * 5),
        ({"epochs": 1, "replay_notes": 0, "calibrate": False}, 1, 80),
    ],
)
def test_a_job_takes_time_in_proportion_to_its_work(backbone, tmp_path, model, scale, training):
    forecast = forecast_for(write_study(tmp_path, backbone, model), tmp_path / "run", scale=scale)
    seconds = seconds_by_job(forecast)
    assert seconds["train", "north", "south"] == pytest.approx(1.5 + training)
    # Each clinic's head scores the 30 dev and test notes (15 s).
    assert seconds["evaluate", "east", "south"] == pytest.approx(1.5 + scale * 15)
    assert seconds["evaluate", "east", "south/north"] == pytest.approx(1.5 + scale * 2 * 15)


def test_notes_are_encoded_once_and_each_arm_has_a_genesis(backbone, tmp_path, monkeypatch):
    monkeypatch.setenv("SPONGE_CACHE", str(tmp_path / "cache"))
    study = write_study(tmp_path, backbone, seeds=[1, 2])
    # Three clinics encode 70 notes at 7 s. A genesis is 6 steps of 8 pseudo-notes of 6 s.
    forecast = forecast_for(study, tmp_path / "run")
    assert time_outside_jobs(forecast) == pytest.approx(3 * 70 * 7 + 2 * 6 * 8 * 6)

    by_character = MachineSpeed(Cost(0, 1), FREE, FREE)
    with_titles = forecast_for(study, tmp_path / "run", by_character)
    (tmp_path / "cache/titles").mkdir(parents=True)
    (tmp_path / "cache/titles/cached.safetensors").touch()
    without_titles = forecast_for(study, tmp_path / "run", by_character)
    assert time_outside_jobs(without_titles) == pytest.approx(3 * 7000)
    assert with_titles.seconds > without_titles.seconds
    assert with_titles.bytes > without_titles.bytes


def test_finished_work_is_left_out(study, finished, tmp_path):
    run = InProcessRun(study, tmp_path / "run")
    run.step()
    left = seconds_by_job(forecast_for(study, tmp_path / "new"))
    del left["train", "south", "genesis"]
    forecast = forecast_for(study, run.path)
    assert seconds_by_job(forecast) == left
    # The genesis is built, and only north and east have notes to encode.
    assert time_outside_jobs(forecast) == pytest.approx(2 * 70 * 7)
    complete = sponge.dry_run(study, finished.path, threads=1)
    assert (complete.jobs, complete.seconds, complete.bytes) == ([], 0, 0)


def test_the_estimate_uses_the_speed_that_was_measured_for_each_model(
    backbone, tmp_path, monkeypatch
):
    measure, measured = MachineSpeed.measure, []

    def record(model):
        measured.append(measure(model))
        return measured[-1]

    monkeypatch.setattr(MachineSpeed, "measure", record)
    study = write_study(tmp_path, backbone, compare=[{"model": {"adapters": 3}}], seeds=[1, 2])
    forecast = sponge.dry_run(study, threads=1)
    simulation = PreparedSimulation.prepare(study, RunFolder(tmp_path / "run"), None, 1)
    names = [arm.name for arm in simulation.arms]
    assert forecast == estimate(simulation, dict(zip(names, 2 * measured, strict=True)))
    assert all(cost != FREE for speed in measured for cost in speed)


def test_the_disk_estimate_is_near_what_a_real_run_takes(study, finished, tmp_path, monkeypatch):
    run = shutil.copytree(finished.path, tmp_path / "run")
    sponge.audit_sync(run)
    sponge.report(run)
    sizes = {path: path.stat().st_size for path in run.rglob("*") if path.is_file()}
    assert sum(sizes.values()) <= forecast_for(study, tmp_path / "new").bytes

    # In so small a study, the fixed allowance for databases and logs would hide any other mistake.
    monkeypatch.setattr("deploy.simulation.forecast._STORES_AND_LOGS", 0)
    without_allowance = forecast_for(study, tmp_path / "new").bytes
    monkeypatch.setattr("deploy.simulation.forecast._checkpoint_bytes", lambda *_: 0)
    for_encodings = forecast_for(study, tmp_path / "new").bytes
    trained = {
        file.sha256
        for manifest in finished.history.checkpoints.values()
        for file in (manifest.inputs, *(head.file for head in manifest.heads))
    }
    weights = sum(size for path, size in sizes.items() if path.name in trained)
    encodings = sum(size for path, size in sizes.items() if path.parent.name == "encodings")
    assert without_allowance - for_encodings == pytest.approx(weights, rel=0.05)
    assert for_encodings == pytest.approx(encodings, rel=0.1)
