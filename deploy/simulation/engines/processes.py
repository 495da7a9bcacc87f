"""Starts an engine's processes, passes data to and from them, and ends them with the command."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from clinic_node.settings import NodeSettings
from deploy.simulation.engines.placement import Placement
from protocol.records import Record
from sponge_core.process import collect_garbage_less_often

Process = subprocess.Popen[bytes]
SOCKET_NAME = "events"


class Fleet(Record):
    """All that an engine needs to know to run the studies in the run folder `run`."""

    run: Path
    nodes: tuple[NodeSettings, ...]
    workers: int
    """How many clinics may be at work at once."""
    gpus: int
    placement: Placement
    messages: Path | None
    """A folder that gets a copy of every message."""


class Event(Record):
    """What Flower's processes tell the command by datagram: progress, or how they ended."""

    kind: Literal["progress", "finished", "bad input", "failed", "lost"]
    text: str = ""
    """The task, or the failure's message."""
    done: int = 0
    total: int = 0


@dataclass(frozen=True)
class Reporter:
    """A `Progress` callback that reaches the command's socket at `address` from any process."""

    address: str

    def __call__(self, task: str, done: int, total: int) -> None:
        self.send(Event(kind="progress", text=task, done=done, total=total))

    def send(self, event: Event) -> None:
        """Send an event. A failure means that the command is gone, so it is ignored."""
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(event.canonical(), self.address)


@contextmanager
def engine_process(
    arguments: Sequence[str],
    fleet: Fleet,
    environment: Mapping[str, str],
    log: Path,
    pipe_stdout: bool = False,
) -> Iterator[Process]:
    """Run `python -m ARGUMENTS` while the block lasts, and then kill it with all that it started.

    The module must begin with `receive_fleet`. Its output is appended to `log`.
    """
    # The process must import this very Sponge, however the command found it.
    import_path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
    with (
        log.open("ab") as output,
        subprocess.Popen(
            [sys.executable, "-P", "-m", *arguments],
            env={**environment, "PYTHONPATH": import_path},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE if pipe_stdout else output,
            stderr=output,
            bufsize=0,
            start_new_session=True,
        ) as process,
    ):
        try:
            assert process.stdin is not None
            with suppress(BrokenPipeError):
                process.stdin.write(fleet.canonical() + b"\n")
            yield process
        finally:
            # For a group that has ended already, Linux raises the first and macOS the second.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)


def receive_fleet(temporary_folder: Path | None = None) -> Fleet:
    """Read the fleet in a process that `engine_process` started, and tie its life to the command's.

    Standard input closes when the command ends, even by SIGKILL. A thread then deletes
    `temporary_folder` and kills this process with all that it started.
    """

    def end_with_the_command() -> None:
        while os.read(0, 1):
            pass
        if temporary_folder:
            shutil.rmtree(temporary_folder, ignore_errors=True)
        os.killpg(0, signal.SIGKILL)

    collect_garbage_less_often()
    fleet = Fleet.model_validate_json(sys.stdin.buffer.readline())
    threading.Thread(target=end_with_the_command, daemon=True).start()
    return fleet
