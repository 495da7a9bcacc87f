"""`sponge simulate --engine grpc`, with its real processes."""

import subprocess

import psutil
import pytest

import sponge
from coordinator.run_folder import RunFolder
from tests.support.direct import weights_of
from tests.support.fork_server import forked_process_of
from tests.support.processes import alive, command, wait_until
from tests.support.studies import markers_in, write_study

pytestmark = pytest.mark.fleet

GRPC = ("--engine", "grpc", "--threads", 1, "--keep-messages")


def test_killed_and_resumed_it_gives_the_weights_of_the_other_engines(
    cli, study, finished, tmp_path, forked
):
    """`finished` has Flower's weights, as the tests of that engine show."""
    run = tmp_path / "run"
    with psutil.Popen(
        command("simulate", study, "--out", run, *GRPC), stderr=subprocess.DEVNULL
    ) as first:
        try:
            wait_until(lambda: any(run.glob("nodes/*/encodings/*")), "training")
            clients = forked_process_of(first).children(recursive=True)
            children = [forked_process_of(client) for client in clients]
            assert not any(child.children() for child in children)
            sockets = [socket for child in children for socket in child.net_connections()]
        finally:
            first.kill()
    listening = [socket.laddr.ip for socket in sockets if socket.status == "LISTEN"]
    assert (len(children), [ip.removeprefix("::ffff:") for ip in listening]) == (4, ["127.0.0.1"])
    wait_until(lambda: not any(map(alive, children)), "its processes to stop", 60)

    done = cli("simulate", study, "--out", run, *GRPC)
    assert done.status == 0, done.err
    assert weights_of(run) == weights_of(finished.path)
    assert RunFolder(run).history().latest.id == finished.history.latest.id
    assert sponge.audit_verify(run, receipts=[*run.glob("nodes/*")]).ok
    outside = [p for p in run.rglob("*") if p.is_file() and not p.is_relative_to(run / "nodes")]
    assert sum(path.name.endswith("-Finish.pb") for path in outside) >= 15
    assert not markers_in(b"".join(p.read_bytes() for p in outside) + done.err.encode())


def test_a_clinic_that_fails_ends_the_run_by_name(cli, backbone, tmp_path):
    """The engine's processes start in fresh interpreters here, so their imports are tested."""
    model = {"pretrain_steps": 0, "head_lr": 1e30, "bias_lr": 1e30}
    study = write_study(tmp_path, backbone, model, clinics={"south": {"data": "south.jsonl"}})
    answer = cli("simulate", study, "--out", tmp_path / "run", *GRPC)
    answer.refused("Clinic 'south' failed while training", "not finite", status=1)
    assert list(weights_of(tmp_path / "run")) == ["genesis"]
