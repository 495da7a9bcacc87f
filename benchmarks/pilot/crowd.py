"""The coordinator's memory with many nodes connected, for checkpoints of several sizes.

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

from benchmarks.pilot.bare import BareClient, bare_server
from coordinator.identity.local_operator import local_operator
from coordinator.operator_client import send_study
from coordinator.run_folder import RunFolder
from deploy.cli.printing import print_table
from protocol.errors import TransportError
from protocol.rpc import sponge_v1_pb2 as wire
from protocol.rpc.address import NO_PROXY
from protocol.rpc.client import Client
from protocol.rpc.limits import LARGEST_CHUNK
from tests.support.pilot.blanks import blank_result, blank_study
from tests.support.pilot.caller import Caller
from tests.support.pilot.rig import COORDINATOR, Rig


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=200)
    parser.add_argument("--megabytes", type=int, nargs="+", default=[3, 30, 90])
    given = parser.parse_args()
    rows = []
    for megabytes in given.megabytes:
        with tempfile.TemporaryDirectory() as folder, Rig(Path(folder)) as rig:
            own, bare = _peaks(rig, given.nodes, megabytes * 10**6)
        rows.append((megabytes, f"{own / 1e6:.0f}", f"{bare / 1e6:.0f}", f"{own / bare:.1f}"))
    print_table([("checkpoint, MB", "coordinator, MB", "bare server, MB", "ratio"), *rows])


def _peaks(rig: Rig, count: int, size: int) -> tuple[int, int]:
    """Every node pulls the genesis at once and reports on it, and the first pushes a checkpoint."""
    names, run = [f"clinic {number}" for number in range(count)], RunFolder(rig.run)
    submission, genesis, files = blank_study(names, size, schedule={"order": names[:1]})
    with Client(local_operator(run), NO_PROXY) as link:
        send_study(link, run.registry.authority().signer, submission, genesis, files)
    nodes = [Caller(rig.coordinator, name, rig.folder / name) for name in names]
    head = genesis.heads[0].file

    def drain(node: Caller) -> None:
        request = wire.PullRequest(study=submission.digest, sha256=head.sha256)
        assert sum(len(chunk.content) for chunk in node.link.stream("Pull", request)) == head.size

    def work(node: Caller) -> None:
        offer = node.take()
        assert offer is not None
        _patiently(partial(drain, node), node)
        result, files = blank_result(offer, size)
        _patiently(partial(node.deliver, result, node.keep(files)), node)

    with ThreadPoolExecutor(count) as pool:
        list(pool.map(work, nodes))
        # The peak must include the report and the MLflow mirror of all that.
        while not _published(run, count):
            list(pool.map(Caller.beat, nodes))
            time.sleep(5)
        own = _peak(rig.processes[COORDINATOR].pid)
        with bare_server(run.keys, run.registry.files.path(head.sha256)) as (port, pid):
            clients = [BareClient(node.link.credentials, port) for node in nodes]
            list(pool.map(lambda client: client.pull(LARGEST_CHUNK), clients))
            bare = _peak(pid)
    for node in nodes:
        node.link.close()
    return own, bare


def _patiently(transfer: Callable[[], None], node: Caller) -> None:
    while True:
        with suppress(TransportError):
            return transfer()
        node.beat()
        time.sleep(2)


def _published(run: RunFolder, jobs: int) -> bool:
    database = run.mlflow / "mlflow.db"
    if not (database.exists() and run.report.exists() and f" {jobs} of " in run.report.read_text()):
        return False
    with closing(sqlite3.connect(database, timeout=60)) as store:
        return bool(store.execute("SELECT count(*) FROM runs").fetchone()[0] > jobs)


def _peak(pid: int) -> int:
    """The most that the process has had resident, as Linux counts it."""
    return 1024 * int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0])


if __name__ == "__main__":
    main()
