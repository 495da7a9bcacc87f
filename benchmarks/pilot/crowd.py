"""Measure the coordinator's memory with many nodes connected, for several checkpoint sizes.

python -m benchmarks.pilot.crowd
"""

import argparse
import re
import sqlite3
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from benchmarks.pilot.baseline import BaselineClient, baseline_server
from coordinator.identity.local_operator import local_operator_credentials
from coordinator.operator_client import send_study
from coordinator.run_folder import RunFolder
from deploy.cli.printing import print_table
from protocol.checkpoints.store import LARGEST_CHUNK
from protocol.errors import TransportError
from protocol.rpc import sponge_v1_pb2 as wire
from protocol.rpc.client import Client
from protocol.rpc.credentials import NO_PROXY
from tests.support.pilot.blanks import blank_result, blank_study
from tests.support.pilot.caller import Caller
from tests.support.pilot.local_pilot import COORDINATOR, LocalPilot


def main() -> None:
    """Print the peak memory of the coordinator and of the baseline server."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=200)
    parser.add_argument("--megabytes", type=int, nargs="+", default=[3, 30, 90])
    args = parser.parse_args()
    rows = []
    for megabytes in args.megabytes:
        with tempfile.TemporaryDirectory() as folder, LocalPilot(Path(folder)) as rig:
            peak, base = _peaks(rig, args.nodes, megabytes * 10**6)
        rows.append((megabytes, f"{peak / 1e6:.0f}", f"{base / 1e6:.0f}", f"{peak / base:.1f}"))
    print_table([("checkpoint, MB", "coordinator, MB", "baseline, MB", "ratio"), *rows])


def _peaks(rig: LocalPilot, count: int, size: int) -> tuple[int, int]:
    """Return both servers' peaks after all nodes pull at once, and one pushes a checkpoint."""
    names, run = [f"clinic {number}" for number in range(count)], RunFolder(rig.run)
    submission, genesis, files = blank_study(names, size, schedule={"order": names[:1]})
    with Client(local_operator_credentials(run), NO_PROXY) as client:
        send_study(client, run.registry.authority().signer, submission, genesis, files)
    nodes = [Caller(rig.coordinator, name, rig.folder / name) for name in names]
    head = genesis.heads[0].file

    def download(node: Caller) -> None:
        request = wire.PullRequest(study=submission.digest, sha256=head.sha256)
        assert sum(len(chunk.content) for chunk in node.client.stub.Pull(request)) == head.size

    def work(node: Caller) -> None:
        offer = node.take()
        assert offer is not None
        _retry(partial(download, node), node)
        result, files = blank_result(offer, size)
        _retry(partial(node.deliver, result, node.keep(files)), node)

    with ThreadPoolExecutor(count) as pool:
        list(pool.map(work, nodes))
        # The peak must include the report and the MLflow sync of all those jobs.
        while not _is_published(run, count):
            list(pool.map(Caller.beat, nodes))
            time.sleep(5)
        coordinator_peak = _peak_bytes(rig.processes[COORDINATOR].pid)
        with baseline_server(run.keys, run.registry.files.path(head.sha256)) as (port, pid):
            clients = [BaselineClient(node.client.credentials, port) for node in nodes]
            list(pool.map(lambda client: client.pull(LARGEST_CHUNK), clients))
            baseline_peak = _peak_bytes(pid)
    for node in nodes:
        node.client.close()
    return coordinator_peak, baseline_peak


def _retry(transfer: Callable[[], None], node: Caller) -> None:
    while True:
        with suppress(TransportError):
            return transfer()
        node.beat()
        time.sleep(2)


def _is_published(run: RunFolder, jobs: int) -> bool:
    database = run.mlflow / "mlflow.db"
    if not (database.exists() and run.report.exists() and f" {jobs} of " in run.report.read_text()):
        return False
    with closing(sqlite3.connect(database, timeout=60)) as store:
        return bool(store.execute("SELECT count(*) FROM runs").fetchone()[0] > jobs)


def _peak_bytes(pid: int) -> int:
    """Return the highest resident memory that the process has had, as Linux counts it."""
    return 1024 * int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0])


if __name__ == "__main__":
    main()
