"""`sponge simulate` on real Flower and Ray."""

import json
import os
import re
import resource
import shutil
import signal
import stat
import subprocess
import threading
from contextlib import contextmanager, suppress
from types import SimpleNamespace
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest

import sponge
from coordinator.run_folder import RunFolder
from tests.support.direct import weights_of
from tests.support.processes import (
    alive,
    command,
    jobs_done,
    require_loopback,
    run_sponge,
    tracer,
    wait_until,
)
from tests.support.studies import markers_in, write_study

pytestmark = pytest.mark.fleet

ONE = {"south": {"data": "south.jsonl"}}


@pytest.fixture(scope="module")
def flown(study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("flown")
    run, trace = folder / "run", folder / "trace"
    prefix = tracer(trace)
    arguments = command("simulate", study, "--out", run, "--threads", 1, "--keep-messages")
    done = subprocess.run([*prefix, *arguments], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return SimpleNamespace(run=run, done=done, trace=trace.read_text() if prefix else None)


@contextmanager
def simulating(study, run):
    arguments = command("simulate", study, "--out", run, "--threads", 1)
    with psutil.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                process.kill()


def named(name, process):
    for child in process.children(recursive=True):
        with suppress(psutil.Error):
            if name in " ".join(child.cmdline()):
                yield child


def test_flower_gives_the_weights_of_plain_calls_and_a_whole_run_folder(flown, finished):
    assert weights_of(flown.run) == weights_of(finished.path)
    assert len(json.loads((flown.run / "results.json").read_text())) == 4 * 3
    assert "not finished" not in (flown.run / "report.html").read_text("utf-8")
    assert stat.S_IMODE((flown.run / "nodes").stat().st_mode) == 0o700
    assert re.search(rb"\nsouth +0\.\d+ +0\.\d+ +[+-]0\.\d+\n", flown.done.stdout)
    assert b"jobs: 15/15" in flown.done.stderr
    assert b"warning" not in flown.done.stderr.lower()


def test_no_marker_is_in_any_message_log_or_file_outside_the_nodes(flown, study):
    assert len(markers_in(study.with_name("north.jsonl").read_bytes())) == 3
    paths = [*flown.run.rglob("*"), *flown.run.joinpath(os.environ["SPONGE_CACHE"]).rglob("*")]
    outside = [p for p in paths if p.is_file() and not p.is_relative_to(flown.run / "nodes")]
    assert {"engine.log", "mlflow.db", "registry.db", "report.html"} <= {p.name for p in outside}
    assert sum(path.suffix == ".pb" for path in outside) == 2 * 3 + 4 * 15
    assert [path for path in outside if markers_in(bytes(path) + path.read_bytes())] == []
    assert not markers_in(flown.done.stdout + flown.done.stderr)


def test_each_node_has_receipts_that_prove_the_run(flown):
    nodes = {path.name: sponge.ClinicNode(path).fingerprint for path in flown.run.glob("nodes/*")}
    found = sponge.audit_verify(flown.run, receipts=[*flown.run.glob("nodes/*")], clinics=nodes)
    assert (found.ok, len(found.signers), len(found.warnings)) == (True, 3, 1)
    assert len((flown.run / "nodes/east/receipts.jsonl").read_text().splitlines()) > 1


def test_every_socket_is_on_loopback(flown):
    if flown.trace is None:
        pytest.skip("needs strace")
    require_loopback(flown.trace)


def test_ui_serves_the_lineage_on_loopback_and_stops_whole(flown):
    with psutil.Popen(command("ui", flown.run, "--port", 0), stdout=subprocess.PIPE) as ui:
        try:
            address = ui.stdout.readline().decode().strip()
            search = f"{address}/api/2.0/mlflow/model-versions/search"
            versions = json.load(build_opener(ProxyHandler({})).open(search))["model_versions"]
            children = ui.children(recursive=True)
            sockets = [one for child in children for one in child.net_connections()]
        finally:
            ui.terminate()
    assert (len(versions), ui.returncode) == (4, 0)
    assert {one.laddr.ip for one in sockets if one.status == "LISTEN"} == {"127.0.0.1"}
    wait_until(lambda: not any(map(alive, children)), "MLflow to stop")


def test_killed_again_and_again_it_ends_with_the_same_weights(
    cli, study, finished, tmp_path, monkeypatch
):
    monkeypatch.setenv("SPONGE_CACHE", str(tmp_path / "cache"))
    run = tmp_path / "run"
    moments = [
        (lambda: (run / "run.json").exists(), signal.SIGKILL),
        (lambda: any(named("raylet", process)), signal.SIGINT),
        (lambda: jobs_done(run) >= 2, signal.SIGKILL),
    ]
    for reached, kill in moments:
        with simulating(study, run) as process:
            wait_until(reached, "the moment to kill")
            children = process.children(recursive=True)
            process.send_signal(kill)
            assert process.wait() != 0
            assert "Traceback" not in process.stderr.read()
        wait_until(lambda children=children: not any(map(alive, children)), "Ray to stop", 60)
        assert jobs_done(run) < 15
    assert cli("simulate", study, "--out", run).status == 0
    assert weights_of(run) == weights_of(finished.path)
    assert len(RunFolder(run).history().jobs) == 15


def test_a_clinic_whose_process_dies_fails_the_run_by_name(cli, backbone, tmp_path):
    def kill_it():
        wait_until(lambda: any(run.glob("nodes/south/encodings/*")), "training")
        for actor in named("ClientAppActor", psutil.Process()):
            actor.kill()

    study, run = write_study(tmp_path, backbone, {"epochs": 500}, clinics=ONE), tmp_path / "run"
    threading.Thread(target=kill_it, daemon=True).start()
    answer = cli("simulate", study, "--out", run, "--threads", 1)
    answer.refused("Clinic 'south' failed while training on genesis", status=1)


def test_a_loss_that_is_not_finite_pushes_nothing(cli, backbone, tmp_path):
    model = {"pretrain_steps": 0, "head_lr": 1e30, "bias_lr": 1e30}
    study = write_study(tmp_path, backbone, model, clinics=ONE)
    answer = cli("simulate", study, "--out", tmp_path / "run", "--threads", 1)
    answer.refused("Clinic 'south' failed", "not finite", status=1)
    assert list(weights_of(tmp_path / "run")) == ["genesis"]
    assert "not finished" in (tmp_path / "run/report.html").read_text("utf-8")


def test_a_write_that_the_system_refuses_gets_one_message(study, finished, tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    run = shutil.copytree(finished.path, tmp_path / "run")
    done = run_sponge("report", run, preexec_fn=limit_files)
    assert done.returncode != 0
    assert done.stderr.splitlines()[-1].startswith(f"error: {run}/results.json: File too large")
    assert not list(run.glob(".*.partial"))
    assert run_sponge("report", run).returncode == 0
