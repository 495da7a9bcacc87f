"""Time moving a checkpoint, against a plain gRPC stream of its bytes with the same TLS.

python -m benchmarks.pilot.transfer
"""

import argparse
import shutil
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from benchmarks.pilot.baseline import BaselineClient, baseline_server
from coordinator.identity.local_operator import local_operator_credentials
from coordinator.operator_client import send_study
from coordinator.run_folder import RunFolder
from deploy.cli.printing import print_table
from protocol.rpc.client import Client, pull
from protocol.rpc.credentials import NO_PROXY
from tests.support.pilot.blanks import blank_result, blank_study
from tests.support.pilot.caller import Caller
from tests.support.pilot.local_pilot import COORDINATOR, LocalPilot

_BASELINE_CHUNKS = (2**18, 2**20)


def main() -> None:
    """Print the median times to pull and to push, beside the baseline's at its best chunk size."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=30)
    parser.add_argument("--rounds", type=int, default=11)
    args = parser.parse_args()
    size, times = args.megabytes * 10**6, defaultdict(list)

    with tempfile.TemporaryDirectory() as folder, LocalPilot(Path(folder)) as rig:
        server = psutil.Process(rig.processes[COORDINATOR].pid)

        @contextmanager
        def timed(name: str) -> Iterator[None]:
            # The coordinator redraws its report after each job, which is no part of a transfer.
            while server.cpu_percent(0.3) > 10:
                pass
            started = time.perf_counter()
            yield
            times[name].append(time.perf_counter() - started)

        ring = {"kind": "ring", "order": ["a"], "laps": args.rounds}
        submission, genesis, files = blank_study(["a"], size, schedule=ring)
        run, node = RunFolder(rig.run), Caller(rig.coordinator, "a", Path(folder, "a"))
        with Client(local_operator_credentials(run), NO_PROXY) as client:
            send_study(client, run.registry.authority().signer, submission, genesis, files)
        served = run.registry.files.path(genesis.heads[0].file.sha256)
        with baseline_server(run.keys, served) as (port, _):
            baseline = BaselineClient(node.client.credentials, port)
            baseline.pull(_BASELINE_CHUNKS[0])
            for _ in range(args.rounds):
                offer = node.take()
                assert offer is not None
                shutil.rmtree(node.store.folder, ignore_errors=True)
                with timed("pull"):
                    for file in genesis.files:
                        pull(node.client, submission.digest, file, node.store)
                result, files = blank_result(offer, size)
                staged = node.keep(files)
                with timed("push"):
                    node.upload(result, staged)
                with timed("accept"):
                    node.finish(result)
                for chunk in _BASELINE_CHUNKS:
                    with timed(f"baseline pull {chunk}"):
                        baseline.pull(chunk)
                    with timed(f"baseline push {chunk}"):
                        baseline.push(served, chunk)

    median = {name: statistics.median(seconds) for name, seconds in times.items()}
    median["push and accept"] = median["push"] + median["accept"]
    rows = []
    for name in ("pull", "push", "push and accept"):
        best = min(median[f"baseline {name[:4]} {chunk}"] for chunk in _BASELINE_CHUNKS)
        seconds = median[name]
        rows.append((name, f"{seconds * 1e3:.0f}", f"{best * 1e3:.0f}", f"{seconds / best:.2f}"))
    print_table([(f"{args.megabytes} MB", "Sponge, ms", "baseline, ms", "ratio"), *rows])


if __name__ == "__main__":
    main()
