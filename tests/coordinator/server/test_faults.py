"""The coordinator names its own faults, recovers when they are repaired, and blames no clinic."""

import errno
import shutil
from urllib.request import ProxyHandler, build_opener

import pytest
from grpc_health.v1.health_pb2 import HealthCheckResponse

from coordinator.server import checked_files, faults
from coordinator.server.job_queue import JobQueue
from coordinator.server.upkeep import Upkeep
from protocol.checkpoints import store
from protocol.checkpoints.store import FileStore
from protocol.errors import RunError, TransportError
from protocol.jobs.offer import JobProgress
from protocol.rpc.client import pull
from tests.support.live import do_all_jobs, do_next_job
from tests.support.pilot.blanks import blank_result
from tests.support.pilot.local_pilot import free_port
from tests.support.processes import wait_until

DAMAGE = {
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:50]),
    "changed": lambda path: path.write_bytes(path.read_bytes()[::-1]),
    "emptied": lambda path: path.write_bytes(b""),
    "missing": lambda path: path.unlink(),
}


def metrics(port):
    return build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics").read().decode()


def test_a_damaged_file_is_named_until_it_is_put_back(cli, start):
    live = start(metrics_port=(port := free_port()))
    submission, genesis, files = live.submit(["a"])
    live.submit(["a"], name="other", seed=1)
    a, path = live.caller("a"), live.run.registry.files.path(genesis.inputs.sha256)
    assert cli("coordinator", "health", live.path).out == "serving\n"
    for damage in DAMAGE.values():
        live.coordinator.health()
        job = a.take().job.id
        damage(path)
        cli("coordinator", "health", live.path).refused(str(path), status=1)
        page = cli("study", "status", live.path, "blank").out
        assert f"Coordinator fault: The checkpoint file {path}" in page
        assert "the operator to repair the coordinator: a checkpoint file" in page
        assert live.operator.status("other")[0].faults == ()
        assert 'sponge_faults{kind="file"} 1.0' in metrics(port)
        with pytest.raises(TransportError, match="registry is damaged") as told:
            pull(a.client, submission.digest, genesis.inputs, a.store)
        assert str(live.path) not in str(told.value)
        # The node is freed for the other study.
        assert list(a.beat(JobProgress(job=job, phase="pulling")).withdrawn) == [job]
        assert a.take().job.study != submission.digest
        path.write_bytes(files[3])
    assert 'sponge_faults{kind="file"} 0.0' in metrics(port)
    do_all_jobs(a)
    assert [status.state for status in live.operator.status()] == ["finished"] * 2


def test_an_unchanged_file_is_hashed_once_however_often_it_is_served(live, monkeypatch):
    submission, genesis, _ = live.submit(["a"])
    a, path = live.caller("a"), live.run.registry.files.path(genesis.inputs.sha256)
    hashed, file_digest = [], store.file_digest
    monkeypatch.setattr(store, "file_digest", lambda file: hashed.append(file) or file_digest(file))
    for folder in "xyz":
        pull(a.client, submission.digest, genesis.inputs, FileStore(live.folder / folder))
        live.coordinator.health()
    assert hashed.count(path) == 1


def test_damage_that_changes_no_file_time_is_found_when_a_job_fails(live, monkeypatch):
    monkeypatch.setattr(checked_files, "_version_of", lambda _path: (1,))
    _, genesis, _ = live.submit(["a"])
    a, path = live.caller("a"), live.run.registry.files.path(genesis.inputs.sha256)
    live.coordinator.health()
    DAMAGE["changed"](path)
    a.beat(JobProgress(job=a.take().job.id, phase="stuck", obstacle="failed"))
    with pytest.raises(RunError, match=f"{path} is damaged"):
        live.coordinator.health()


def test_a_damaged_file_that_no_job_needs_is_named_and_holds_nothing_up(live):
    live.submit(["a"])
    a = live.caller("a")
    a.seal = "a" * 16
    do_next_job(a)
    for path in (*live.run.seals.iterdir(), live.path / "run.json"):
        content = path.read_bytes()
        path.write_bytes(content[:8])
        with pytest.raises(RunError, match=f"{path} is .*damaged"):
            live.coordinator.health()
        assert live.operator.status()[0].faults == ()
        path.write_bytes(content)
    live.coordinator.health()


def test_a_result_is_not_refused_for_its_parents_damaged_file(live):
    _, genesis, files = live.submit(["a"])
    a, path = live.caller("a"), live.run.registry.files.path(genesis.inputs.sha256)
    result, new_files = blank_result(a.take())
    DAMAGE["changed"](path)
    with pytest.raises(TransportError, match="registry is damaged"):
        a.deliver(result, a.keep(new_files))
    path.write_bytes(files[3])
    a.finish(result)
    live.coordinator.health()


def test_a_damaged_database_is_named_and_shuts_no_node_out(cli, start):
    live = start(metrics_port=(port := free_port()))
    live.submit(["a"])
    a, remote = live.caller("a"), live.member("remote", "operator")
    path = live.path / "registry/registry.db"
    for name, damage in DAMAGE.items():
        content = path.read_bytes()
        damage(path)
        assert 'sponge_faults{kind="database"} 1.0' in metrics(port), name
        for command in (("coordinator", "health"), ("study", "status"), ("coordinator", "serve")):
            cli(*command, live.path).refused(f"{path} is damaged")
        from_afar = cli("study", "status", live.folder / "remote")
        assert f"{path} is damaged" in from_afar.out + from_afar.err
        if name != "missing":  # SQLite goes on reading a deleted file that it has open.
            with pytest.raises(TransportError, match="cannot use its database"):
                a.beat()
        path.write_bytes(content)
        live.coordinator.health()
        assert remote.health() == HealthCheckResponse.SERVING
        a.beat()
    do_all_jobs(a)
    assert live.operator.status()[0].state == "finished"


@pytest.mark.usefixtures("without_publishing")
def test_a_folder_that_takes_no_file_is_named_before_any_upload(start):
    live = start(upkeep=True)
    live.submit(["a"])
    inbox, client = live.run.registry.inbox, live.client()
    shutil.rmtree(inbox)
    inbox.touch()
    with pytest.raises(RunError, match=f"cannot write to {inbox}"):
        live.coordinator.health()
    wait_until(lambda: client.health() == HealthCheckResponse.NOT_SERVING, "the health service")
    inbox.unlink()
    live.coordinator.health()


def test_a_disk_with_no_room_for_the_next_result_is_named(live, monkeypatch):
    live.submit(["a"], head_bytes=400_000)
    usage = shutil.disk_usage(live.path)._replace(free=300_000)
    monkeypatch.setattr(faults.shutil, "disk_usage", lambda _: usage)
    (status,) = live.operator.status()
    assert "The coordinator's disk is full" in status.faults[0]
    assert status.jobs[0].waiting_for == "the operator to repair the coordinator: its disk is full"


def test_a_write_that_only_a_real_result_fails_is_named_until_one_succeeds(live, monkeypatch):
    def over_quota(_store, path):
        raise OSError(errno.EDQUOT, "Disk quota exceeded", str(path))

    live.submit(["a"])
    a = live.caller("a")
    with monkeypatch.context() as patch:
        patch.setattr(FileStore, "adopt", over_quota)
        with pytest.raises(TransportError, match="its disk is full"):
            do_next_job(a)
    with pytest.raises(RunError, match="disk is full"):
        live.coordinator.health()
    do_next_job(a)
    live.coordinator.health()


def test_an_upload_that_a_power_cut_spoilt_is_sent_again(live):
    live.submit(["a"])
    a = live.caller("a")
    result, files = blank_result(a.take())
    a.upload(result, kept := a.keep(files))
    (live.run.registry.inbox / result.job / kept[1].sha256).write_bytes(bytes(kept[1].size))
    live.serve(live.path)
    a.client.close()
    a.deliver(result, kept)
    assert live.run.registry.files.contains(kept[1].sha256)


class Timers:
    """The server's chores for a study that skips after ten minutes, under the test's clock."""

    def __init__(self, live):
        _, genesis, _ = live.submit(["a", "b", "c"], absent={"action": "skip", "after": "10m"})
        self.run, self.now = live.run, 1e9
        self.file = live.run.registry.files.path(genesis.inputs.sha256)
        self.queue = JobQueue(live.run.registry, live.run.settings, live.run.seals)
        self.queue.leases.clock = lambda: self.now
        self.chores = Upkeep(live.run, self.queue)

    def skipped_after(self, minutes, present):
        """Let time pass with heartbeats from the `present` clinics, and return who is skipped."""
        self.queue.finder.examine()
        for _ in range(2 * minutes):
            self.now += 30
            for clinic in present:
                self.queue.leases.renew(clinic, ["*"], [])
            self.chores.apply_time_limits()
        return [change.clinic for change in self.run.history().changes]


@pytest.mark.parametrize("outage", ["damaged file", "suspended", "cut off"])
def test_the_coordinators_outage_counts_against_no_clinic(start, outage):
    timers = Timers(start(heartbeat="10s", lease="40s"))
    assert timers.skipped_after(6, "bc") == []
    if outage == "damaged file":
        content = timers.file.read_bytes()
        timers.file.unlink()
        assert timers.skipped_after(20, "bc") == []
        timers.file.write_bytes(content)
    elif outage == "suspended":
        timers.now += 3600
    else:
        assert timers.skipped_after(20, "") == []
    assert timers.skipped_after(3, "bc") == []
    assert timers.skipped_after(4, "bc") == ["a"]
