"""Tests the mistakes that `simulate` finds before any long work."""

import os
import shutil
import socket
from types import SimpleNamespace

import pytest

from tests.support.processes import run_sponge
from tests.support.studies import write_notes, write_study


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"clinics": {"a": {"data": "none.csv"}}}, ["Clinic 'a'", "none.csv", "no such file"]),
        ({"clinics": {"a": {}}}, ["line", "clinic 'a' has no data"]),
        ({"clinics": {"a": {"data": "no-dev.jsonl"}}}, ["Clinic 'a'", "dev split is empty"]),
        ({"model": {"epoch": 3}}, ["line", "'model.epoch'", "Did you mean 'epochs'"]),
        ({"model": {"window": 500}}, ["model.window", "at most 128"]),
        ({"model": {"backbone": "./none"}}, ["backbone folder", "does not exist"]),
        ({"schedule": {"order": ["north", "sout"]}}, ["'sout'", "Did you mean 'south'"]),
        ({"labels": ["CIR07"]}, ["line", "'CIR07' is not a CCSR category"]),
        ({"labels": ["EAR004"]}, ["Clinic 'south'", "Widen the labels"]),
        ({"genesis": {"ontologies": ["none.tsv"]}}, ["none.tsv", "no such file"]),
    ],
)
def test_a_wrong_study_is_refused_and_nothing_is_written(cli, backbone, tmp_path, keys, words):
    records = [{"text": split, "codes": ["I10"], "split": split} for split in ("train", "test")]
    write_notes(tmp_path / "no-dev.jsonl", records)
    study = write_study(tmp_path, backbone, **keys)
    cli("simulate", study, "--out", tmp_path / "run").refused(*words)
    assert not (tmp_path / "run").exists()


def test_wrong_arguments_are_refused(cli, study, tmp_path):
    out = ("--out", tmp_path / "run")
    cli("simulate", tmp_path / "none.yaml", *out).refused("none.yaml", "no such file")
    cli("simulate", study, *out, "--engine", "steam").refused("no engine 'steam'")
    cli("simulate", study, *out, "--seed", -1).refused("seed is -1")
    cli("simulate", study, "--out", study.parent).refused("holds other files")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--ray-address", "auto"], "HOST:PORT"),
        (["--gpu-share", 2], "from 0 to 1"),
        (["--engine", "grpc", "--gpu-share", 1], "only for --engine flower"),
    ],
)
def test_a_wrong_cluster_or_gpu_option_is_refused(cli, study, tmp_path, options, words):
    cli("simulate", study, "--out", tmp_path / "run", *options).refused(words)
    assert not (tmp_path / "run").exists()


def test_an_unreachable_model_hub_gets_one_message(tmp_path):
    study = write_study(tmp_path, "someone/some-model")
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        hub = {
            "HF_ENDPOINT": f"http://127.0.0.1:{closed_port.getsockname()[1]}",
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "no_proxy": "*",
        }
        done = run_sponge("simulate", study, "--out", tmp_path / "run", env=os.environ | hub)
    (message,) = done.stderr.splitlines()
    assert (done.returncode, (tmp_path / "run").exists()) == (2, False)
    assert "hub cannot be reached" in message


def test_a_disk_that_is_too_full_is_refused(cli, study, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1_000_000))
    cli("simulate", study, "--out", tmp_path / "run").refused("too full", "1 MB are free")
    assert not (tmp_path / "run").exists()


def test_another_study_or_a_damaged_checkpoint_stops_a_resume(cli, finished, study, tmp_path):
    run = shutil.copytree(finished.path, tmp_path / "run")
    cli("simulate", study, "--out", run, "--seed", 5).refused("different study", "in seed")
    name = finished.history.latest.inputs.sha256
    (run / "registry/files" / name).write_bytes(b"damaged")
    cli("simulate", study, "--out", run).refused(name, "damaged", "node's `files` folder")
    shutil.copy(run / "nodes/north/files" / name, run / "registry/files")
    assert cli("simulate", study, "--out", run).status == 0


def test_changed_notes_are_refused_even_when_the_run_is_finished(cli, finished, study, tmp_path):
    run = shutil.copytree(finished.path, tmp_path / "run")
    north = shutil.copytree(study.parent, tmp_path / "study") / "north.jsonl"
    north.write_text(north.read_text().replace("Patient aged", "Person aged"))
    cli("simulate", north.with_name("study.yaml"), "--out", run).refused("'north'", "changed")
