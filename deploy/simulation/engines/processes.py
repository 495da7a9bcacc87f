"""The processes of a simulation: where they run, how they start, and how they report back."""

import os
import re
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
from protocol.errors import RefusedError
from protocol.records import Record
from sponge_core.process import collect_garbage_less_often, core_count

_MOST_WORKERS = 4  # Each worker holds a backbone in memory.


class Placement(Record):
    """The Ray cluster to run on, if any, and the share of one GPU that each clinic takes."""

    ray_address: str | None = None
    gpu_share: float | None = None

    @classmethod
    def of(cls, engine: str, ray_address: str | None, gpu_share: float | None) -> "Placement":
        """Check `--ray-address`, that its cluster answers, and `--gpu-share`. Return the result."""
        if engine != "flower" and (ray_address is not None or gpu_share is not None):
            raise RefusedError("--ray-address and --gpu-share are only for --engine flower.")
        if ray_address is not None and not re.fullmatch(r"[\w.-]+:\d{1,5}", ray_address):
            raise RefusedError(
                f"--ray-address is '{ray_address}'. Give the head's HOST:PORT, as `ray start` "
                "prints it."
            )
        if gpu_share is not None and not 0 <= gpu_share <= 1:
            raise RefusedError(f"--gpu-share is {gpu_share}. Give a number from 0 to 1.")
        if ray_address:
            host, _, port = ray_address.rpartition(":")
            try:  # Ray itself would retry for many minutes.
                socket.create_connection((host, int(port)), timeout=10).close()
            except (OSError, OverflowError, UnicodeError):
                raise RefusedError(
                    f"No Ray cluster answers at {ray_address}. Start it, or check --ray-address."
                ) from None
        return cls(ray_address=ray_address, gpu_share=gpu_share)

    def gpu_share_with(self, gpus: float) -> float:
        """Return each clinic's share of a GPU, given `gpus` in all: by default one, if any."""
        if self.gpu_share and not gpus:
            raise RefusedError("--gpu-share is given, and there is no GPU. Leave it out.")
        return min(gpus, 1) if self.gpu_share is None else self.gpu_share

    def local_workers(self, threads: int, clinics: int, gpus: int) -> int:
        """Return how many clinics work at once on this machine. A cluster is counted later."""
        share = 0 if self.ray_address else self.gpu_share_with(gpus)
        fitting = clinics_at_once(core_count(), gpus, threads, share)
        return max(1, min(fitting, clinics, _MOST_WORKERS))


def clinics_at_once(cpus: float, gpus: float, threads: int, gpu_share: float) -> int:
    """Return how many clinics fit on a machine with these CPUs and GPUs at the same time."""
    return int(min(cpus // threads, gpus / gpu_share) if gpu_share else cpus // threads)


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
