"""The fork server's own process: it imports the slow libraries, and forks for each client."""

import gc
import importlib
import json
import multiprocessing
import os
import runpy
import select
import signal
import socket
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from tests.support.mlflow_schema import reuse_mlflow_schema

_Process = multiprocessing.get_context("fork").Process

# `coordinator` comes first, as it turns MLflow's telemetry off. Ray must never be listed here.
_SLOW_MODULES = (
    "coordinator",
    "deploy.cli.main",
    "deploy.simulation.simulate",
    "mlflow.cli",
    "mlflow.store.model_registry.sqlalchemy_store",
    "mlflow.store.tracking.sqlalchemy_store",
    "adapters.models.bert",
    "adapters.wrappers.model",
    "fastapi",
    "flask",
    "matplotlib.figure",
    "psycopg",
    "sklearn.metrics",
    "torch._dynamo",
    "transformers.models.bert.modeling_bert",
)


def serve(folder, listener):
    """Fork a supervisor for each client, until standard input closes."""
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as client:
            _preload(folder)
            _Process(target=_supervise, args=(client, folder)).start()


@cache
def _preload(folder):
    gc.disable()
    for module in _SLOW_MODULES:
        importlib.import_module(module)
    assert "ray" not in sys.modules
    ontology = importlib.import_module("sponge_core.codes.ontology")
    ontology.read_ontology("icd10cm")
    ontology.read_synonyms()
    reuse_mlflow_schema(folder)
    gc.freeze()
    gc.enable()


def _supervise(client, folder):
    """Run the client's command, report its status, and kill it if the client is killed."""
    streams = socket.recv_fds(client, 1, 3)[1]
    with client.makefile() as lines:
        request = json.loads(lines.readline())
    process = _Process(target=_run_command, args=(client, streams, request, folder))
    process.start()
    for stream in streams:
        os.close(stream)
    if client in select.select([client, process.sentinel], [], [])[0]:
        process.kill()
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    process.join()
    with suppress(BrokenPipeError):
        client.sendall(b"%d\n" % process.exitcode)


def _run_command(client, streams, request, folder):
    """Take on the client's streams, folder and environment, and run its module."""
    os.setsid()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    client.sendall(b"%d\n" % os.getpid())
    client.close()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    sys.stdin = os.fdopen(0, closefd=False)
    sys.stdout, sys.stderr = (os.fdopen(number, "w", 1, closefd=False) for number in (1, 2))
    os.chdir(request["folder"])
    os.environ.clear()
    os.environ.update(request["environment"])
    sys.path += filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    sys.executable, sys.argv = str(folder / "python"), request["arguments"]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    serve(Path(sys.argv[1]), socket.socket(fileno=int(sys.argv[2])))
    # Tearing down the imported libraries would only make pytest wait.
    os._exit(0)
