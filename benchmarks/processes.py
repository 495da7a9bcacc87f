"""Measuring the time and the memory of a command, with all the processes that it starts."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import psutil

SPONGE = (sys.executable, "-m", "deploy")

_SAMPLE_SECONDS = 0.5


@dataclass(frozen=True)
class Usage:
    """A command's wall time, and its peak memory: in all, and in its largest process."""

    seconds: float
    peak_bytes: int
    """The highest sum of resident sizes. Shared pages count once in each process that has them."""
    largest_bytes: int = 0


def _resident_sizes(pid: int) -> list[int]:
    sizes = []
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.Error):
                sizes.append(process.memory_info().rss)
    return sizes


def resident_bytes(pid: int) -> int:
    """Return the resident memory of a process and all its descendants."""
    return sum(_resident_sizes(pid))


def run_measured(command: Sequence[str]) -> Usage:
    """Run a command that starts other processes, and sample their memory."""
    started, peak, largest = time.monotonic(), 0, 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            sizes = _resident_sizes(process.pid)
            peak, largest = max(peak, sum(sizes)), max([largest, *sizes])
            time.sleep(_SAMPLE_SECONDS)
    if process.returncode:
        raise SystemExit(f"`{' '.join(command)}` ended with status {process.returncode}.")
    return Usage(time.monotonic() - started, peak, largest)


def time_command(command: Sequence[object]) -> Usage:
    """Run a command silently, and return its exact time and the kernel's peak memory for it."""
    started = time.perf_counter()
    words = [str(word) for word in command]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"`{' '.join(words[:6])}` failed.")
    return Usage(time.perf_counter() - started, usage.ru_maxrss * 1024)


def time_alternately(commands: dict[str, Sequence[object]], rounds: int) -> dict[str, Usage]:
    """Run the commands in turn for several rounds. Return their median times and peak memories."""
    runs = [
        {name: time_command(command) for name, command in commands.items()} for _ in range(rounds)
    ]
    return {
        name: Usage(
            statistics.median(run[name].seconds for run in runs),
            max(run[name].peak_bytes for run in runs),
        )
        for name in commands
    }
