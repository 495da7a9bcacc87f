"""A fork server, which lets tests start Sponge's processes without importing torch each time.

A new node or MLflow server spends about ten seconds on imports. The fork server imports the slow
libraries once, and forks a real process for each command. Inside `forked_processes()`,
`sys.executable` is a small client that asks the server for such a process and stands in for it.

A forked process cannot show a missing import, so each kind of process also starts in a fresh
interpreter in at least one test. Ray's processes always do.
"""

import os
import shlex
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import psutil

from tests.support.processes import wait_until

_FOLDER_VARIABLE = "SPONGE_TEST_FORK_SERVER"
_PROGRAMS = {"python": [], "sponge": ["-m", "deploy"], "mlflow": ["-m", "mlflow"]}


@contextmanager
def running_fork_server():
    """Run a fork server for this process and its children. It is idle until it is first used."""
    with (
        tempfile.TemporaryDirectory(prefix="forks-", dir="/tmp") as folder,
        socket.create_server(f"{folder}/socket", family=socket.AF_UNIX) as listener,
        patch.dict(os.environ, {_FOLDER_VARIABLE: folder}),
    ):
        client = [sys.executable, "-I", "-S", str(Path(__file__).with_name("client.py")), folder]
        for name, arguments in _PROGRAMS.items():
            program = Path(folder, name)
            program.write_text(f'#!/bin/sh\nexec {shlex.join([*client, *arguments])} "$@"\n')
            program.chmod(0o700)
        # The server ends when its standard input closes, so it cannot outlive this process.
        with subprocess.Popen(
            [sys.executable, "-m", f"{__name__}.server", folder, str(listener.fileno())],
            cwd=Path(__file__).parents[3],
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        ):
            listener.close()
            yield


def shared_folder():
    """Return the fork server's folder, which all processes of one pytest run can use."""
    return Path(os.environ[_FOLDER_VARIABLE])


def forked_processes():
    """Return a context in which `sponge`, `mlflow` and the gRPC engine's processes are forked."""
    return patch.object(sys, "executable", str(shared_folder() / "python"))


def forked_process_of(client):
    """Return the forked process for which the process `client` stands in."""
    file = shared_folder() / f"{client.pid}.pid"
    return psutil.Process(int(wait_until(lambda: file.exists() and file.read_text(), "the fork")))
