"""Runs MLflow's web server over a run folder's store."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from coordinator.mlflow_sync.store import EmbeddedStore
from protocol.errors import RefusedError, RunError
from protocol.rpc.address import address_of

_START_SECONDS = 180


@contextmanager
def serving(folder: Path, host: str, port: int) -> Iterator[str]:
    """Run MLflow's web server, and yield its address once it answers. Port 0 is any free port."""
    store, port = EmbeddedStore(folder), _free_port(host, port)
    command = [
        *(sys.executable, "-P", "-m", "mlflow", "server", "--workers=1", "--no-serve-artifacts"),
        *(f"--backend-store-uri={store.uri}", f"--default-artifact-root={store.artifacts}"),
        *(f"--host={host}", f"--port={port}"),
    ]
    # The job runner would start a dozen more processes, for features that Sponge does not use.
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    log = folder / "server.log"
    with log.open("wb") as output:
        server = subprocess.Popen(
            command, env=environment, stdout=output, stderr=output, start_new_session=True
        )
    try:
        _wait_for(server, host, port, log)
        yield f"http://{address_of(host, port)}"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def _free_port(host: str, port: int) -> int:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        with socket.create_server((host, port), family=family) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "No such host"
        raise RefusedError(
            f"Cannot listen on {host}, port {port}: {cause}. Choose another --host or --port."
        ) from None


def _wait_for(server: subprocess.Popen[bytes], host: str, port: int, log: Path) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection((host, port), timeout=1):
            return
        time.sleep(0.2)
    raise RunError(f"MLflow's server did not start. See {log}.")
