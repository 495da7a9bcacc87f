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
from contextlib import contextmanager
from types import SimpleNamespace
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest

import sponge
from coordinator.run_folder import RunFolder
from protocol.signing.ledger import ReceiptLog
from tests.support.direct import weights_of
from tests.support.fork_server import forked_process_of
from tests.support.processes import (
    alive,
    command,
    descendants_named,
    jobs_done,
    run_sponge,
    wait_until,
)
from tests.support.socket_trace import require_loopback, tracer
from tests.support.studies import markers_in, write_study

pytestmark = pytest.mark.fleet

ONE_CLINIC = {"south": {"data": "south.jsonl"}}


@pytest.fixture(scope="module")
def simulated(study, tmp_path_factory):
    """`study`, simulated by two workers in a fresh interpreter whose sockets are traced."""
    folder = tmp_path_factory.mktemp("simulated")
    run, trace, cache = folder / "run", folder / "trace", folder / "cache"
    arguments = command("simulate", study, "--out", run, "--threads", 1, "--keep-messages")
    # With an empty cache, the command must build the genesis itself.
    environment = os.environ | {"SPONGE_CACHE": str(cache)}
    done = subprocess.run([*tracer(trace), *arguments], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return SimpleNamespace(run=run, done=done, trace=trace, cache=cache)


@contextmanager
def simulating(study, run):
    """Run `sponge simulate` in the background while the block lasts."""
    arguments = command("simulate", study, "--out", run, "--threads", 1)
    with psutil.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                process.kill()


def test_flower_gives_the_weights_of_plain_calls_and_a_whole_run_folder(simulated, finished):
    assert weights_of(simulated.run) == weights_of(finished.path)
    assert len(json.loads((simulated.run / "results.json").read_text())) == 4 * 3
    assert "not finished" not in (simulated.run / "report.html").read_text("utf-8")
    assert stat.S_IMODE((simulated.run / "nodes").stat().st_mode) == 0o700
    assert re.search(rb"\nsouth +0\.\d+ +0\.\d+ +[+-]0\.\d+\n", simulated.done.stdout)
    assert b"jobs: 15/15" in simulated.done.stderr
    assert b"warning" not in simulated.done.stderr.lower()


def test_no_marker_is_in_any_message_log_or_file_outside_the_nodes(simulated, study):
    assert len(markers_in(study.with_name("north.jsonl").read_bytes())) == 3
    paths = [*simulated.run.rglob("*"), *simulated.cache.rglob("*")]
    outside = [p for p in paths if p.is_file() and not p.is_relative_to(simulated.run / "nodes")]
    assert {"engine.log", "mlflow.db", "registry.db", "report.html"} <= {p.name for p in outside}
    assert any(path.is_relative_to(simulated.cache) for path in outside)
    assert sum(path.suffix == ".pb" for path in outside) == 2 * 3 + 4 * 15
    assert [path for path in outside if markers_in(bytes(path) + path.read_bytes())] == []
    assert not markers_in(simulated.done.stdout + simulated.done.stderr)


def test_each_node_has_receipts_that_prove_the_run(simulated):
    nodes = {
        path.name: sponge.ClinicNode(path).fingerprint for path in simulated.run.glob("nodes/*")
    }
    verification = sponge.audit_verify(
        simulated.run, receipts=[*simulated.run.glob("nodes/*")], clinics=nodes
    )
    assert (verification.ok, len(verification.signers), len(verification.warnings)) == (True, 3, 1)
    receipts = ReceiptLog(simulated.run / "nodes/east/receipts.jsonl").read()
    assert len(receipts) > 1
    assert all(receipt.time for receipt in receipts)


def test_every_socket_is_on_loopback(simulated):
    require_loopback(simulated.trace)


def test_ui_serves_the_lineage_on_loopback_and_stops_whole(simulated):
    with psutil.Popen(command("ui", simulated.run, "--port", 0), stdout=subprocess.PIPE) as ui:
        try:
            address = ui.stdout.readline().decode().strip()
            search = f"{address}/api/2.0/mlflow/model-versions/search"
            versions = json.load(build_opener(ProxyHandler({})).open(search))["model_versions"]
            children = ui.children(recursive=True)
            sockets = [socket for child in children for socket in child.net_connections()]
        finally:
            ui.terminate()
    assert (len(versions), ui.returncode) == (4, 0)
    assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}
    wait_until(lambda: not any(map(alive, children)), "MLflow to stop")


def test_killed_again_and_again_it_ends_with_the_same_weights(
    cli, study, finished, tmp_path, monkeypatch, forked, one_worker
):
    monkeypatch.setenv("SPONGE_CACHE", str(tmp_path / "cache"))
    run = tmp_path / "run"
    moments = [
        (lambda: (run / "run.json").exists(), signal.SIGKILL),
        (lambda: any(descendants_named("raylet", process)), signal.SIGINT),
        (lambda: jobs_done(run) >= 2, signal.SIGKILL),
    ]
    for reached, kill in moments:
        with simulating(study, run) as client:
            process = forked_process_of(client)
            process.cpu_affinity(process.cpu_affinity()[:1])  # Then Ray starts only one worker.
            wait_until(reached, "the moment to kill")
            children = process.children(recursive=True)
            process.send_signal(kill)
            assert client.wait() != 0
            assert "Traceback" not in client.stderr.read()
        wait_until(lambda children=children: not any(map(alive, children)), "Ray to stop", 60)
        assert jobs_done(run) < 15
    assert children, "The last kill was meant to leave Ray running."
    assert cli("simulate", study, "--out", run).status == 0
    assert weights_of(run) == weights_of(finished.path)
    assert len(RunFolder(run).history().jobs) == 15


def test_a_clinic_whose_process_dies_fails_the_run_by_name(cli, backbone, tmp_path):
    def kill_the_actor():
        wait_until(lambda: any(run.glob("nodes/south/encodings/*")), "training")
        for actor in descendants_named("ClientAppActor", psutil.Process()):
            actor.kill()

    study, run = (
        write_study(tmp_path, backbone, {"epochs": 500}, clinics=ONE_CLINIC),
        tmp_path / "run",
    )
    threading.Thread(target=kill_the_actor, daemon=True).start()
    answer = cli("simulate", study, "--out", run, "--threads", 1)
    answer.refused("Clinic 'south' failed while training on genesis", status=1)


def test_a_loss_that_is_not_finite_pushes_nothing(cli, backbone, tmp_path):
    model = {"pretrain_steps": 0, "head_lr": 1e30, "bias_lr": 1e30}
    study = write_study(tmp_path, backbone, model, clinics=ONE_CLINIC)
    answer = cli("simulate", study, "--out", tmp_path / "run", "--threads", 1)
    answer.refused("Clinic 'south' failed", "not finite", status=1)
    assert list(weights_of(tmp_path / "run")) == ["genesis"]
    assert "not finished" in (tmp_path / "run/report.html").read_text("utf-8")


def test_a_write_that_the_system_refuses_gets_one_message(cli, finished, tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    run = shutil.copytree(finished.path, tmp_path / "run")
    done = run_sponge("report", run, preexec_fn=limit_files)
    assert done.returncode != 0
    assert done.stderr.splitlines()[-1].startswith(f"error: {run}/results.json: File too large")
    assert not list(run.glob(".*.partial"))
    assert cli("report", run).status == 0
