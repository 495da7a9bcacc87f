"""The time and the memory of a command, with all the processes that it starts."""

import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import psutil

_SAMPLE_SECONDS = 0.5


@dataclass(frozen=True)
class Usage:
    seconds: float
    peak_bytes: int
    """The highest sum of resident sizes. Shared pages count once in each process that has them."""


def resident_bytes(pid: int) -> int:
    total = 0
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.Error):
                total += process.memory_info().rss
    return total


def run_measured(command: Sequence[str]) -> Usage:
    started, peak = time.monotonic(), 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, resident_bytes(process.pid))
            time.sleep(_SAMPLE_SECONDS)
    if process.returncode:
        raise SystemExit(f"`{' '.join(command)}` ended with status {process.returncode}.")
    return Usage(time.monotonic() - started, peak)
