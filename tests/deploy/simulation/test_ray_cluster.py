"""`simulate --ray-address`, on a real cluster of two Ray nodes."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from subprocess import PIPE
from types import SimpleNamespace

import psutil
import pytest

from deploy.simulation.engines.placement import clinics_at_once
from deploy.simulation.engines.ray_isolation import isolated_environment
from tests.support.direct import weights_of
from tests.support.manual import ROOT
from tests.support.processes import command, descendants_named, jobs_done, wait_until
from tests.support.socket_trace import require_loopback, tracer


@pytest.fixture(scope="module")
def on_cluster(study, tmp_path_factory):
    """`study`, simulated on two Ray nodes, of which one is killed after the second job."""
    folder = tmp_path_factory.mktemp("cluster")
    run, traces = folder / "run", [folder / "cluster.trace", folder / "driver.trace"]
    with ExitStack() as stack:
        home = stack.enter_context(tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp"))
        isolated = isolated_environment(Path(home))
        piped = {"text": True, "start_new_session": True}
        start = [*tracer(traces[0]), sys.executable, "-m", "tests.support.ray_cluster"]
        cluster = psutil.Popen(start, env=isolated, cwd=ROOT, stdin=PIPE, stdout=PIPE, **piped)
        stack.callback(os.killpg, cluster.pid, signal.SIGKILL)
        options = ("--threads", 1, "--ray-address", cluster.stdout.readline().strip())
        token = {name: isolated[name] for name in ("RAY_AUTH_MODE", "RAY_AUTH_TOKEN")}
        arguments = [*tracer(traces[1]), *command("simulate", study, "--out", run, *options)]
        driver = subprocess.Popen(arguments, env=os.environ | token, stderr=PIPE, **piped)
        stack.callback(lambda: driver.poll() is None and os.killpg(driver.pid, signal.SIGKILL))
        wait_until(lambda: jobs_done(run) >= 2 or driver.poll() is not None, "two jobs")
        actors = list(descendants_named("ClientAppActor", cluster))
        print(file=cluster.stdin, flush=True)
        assert cluster.stdout.readline() == "lost\n"
        log = driver.communicate(timeout=400)[1]
    assert driver.returncode == 0, log
    return SimpleNamespace(run=run, actors=actors, log=log, traces=traces)


@pytest.mark.fleet
def test_a_study_outlives_one_of_two_machines(on_cluster, finished):
    assert len(on_cluster.actors) == 2
    assert "Going on with the rest of the cluster" in on_cluster.log
    assert weights_of(on_cluster.run) == weights_of(finished.path)


@pytest.mark.fleet
def test_every_socket_of_the_cluster_and_the_driver_is_on_loopback(on_cluster):
    for trace in on_cluster.traces:
        require_loopback(trace)


def test_an_address_with_no_cluster_is_refused_at_once(cli, study, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        answer = cli("simulate", study, "--out", tmp_path / "run", "--ray-address", address)
    answer.refused("No Ray cluster answers", address)


def test_clinics_share_cpus_and_gpus():
    assert [clinics_at_once(16, 1, 2, share) for share in (0, 0.1, 0.25, 1)] == [8, 8, 4, 1]
