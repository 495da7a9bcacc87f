"""The fork server's client, which stands in for `python -m MODULE ARGUMENTS`.

It hands its arguments, environment, folder and standard streams to a forked process, passes
signals on to that process, and exits with its status. It imports only the standard library.
"""

import json
import os
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

# Flower's process is left out on purpose: Ray must start in a fresh, isolated interpreter.
_FORKED_MODULES = ("deploy", "deploy.simulation.engines.grpc_process", "mlflow", "uvicorn")


def main(folder, *arguments):
    """Run the module in a forked process. Anything else goes to the real interpreter."""
    match [argument for argument in arguments if argument != "-P"]:
        case ["-m", module, *rest] if module in _FORKED_MODULES:
            sys.exit(_run_forked(folder, [module, *rest]))
    os.execv(sys.executable, [sys.executable, *arguments])


def _run_forked(folder, arguments):
    request = {"arguments": arguments, "environment": dict(os.environ), "folder": str(Path.cwd())}
    with socket.socket(socket.AF_UNIX) as server, server.makefile() as replies:
        server.connect(f"{folder}/socket")
        socket.send_fds(server, [b" "], [0, 1, 2])
        server.sendall(json.dumps(request).encode() + b"\n")
        group = int(replies.readline())
        Path(folder, f"{os.getpid()}.pid").write_text(str(group))

        def pass_on(number, _frame):
            with suppress(ProcessLookupError):
                os.killpg(group, number)

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, pass_on)
        return int(replies.readline())


if __name__ == "__main__":
    main(*sys.argv[1:])
