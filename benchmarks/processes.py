"""The time and the memory of a command, with all the processes that it starts."""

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
    seconds: float
    peak_bytes: int
    """The highest sum of resident sizes. Shared pages count once in each process that has them."""
    largest_bytes: int = 0
    """Of any one of them."""


def resident_sizes(pid: int) -> list[int]:
    sizes = []
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.Error):
                sizes.append(process.memory_info().rss)
    return sizes


def resident_bytes(pid: int) -> int:
    return sum(resident_sizes(pid))


def run_measured(command: Sequence[str]) -> Usage:
    started, peak, largest = time.monotonic(), 0, 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            sizes = resident_sizes(process.pid)
            peak, largest = max(peak, sum(sizes)), max([largest, *sizes])
            time.sleep(_SAMPLE_SECONDS)
    if process.returncode:
        raise SystemExit(f"`{' '.join(command)}` ended with status {process.returncode}.")
    return Usage(time.monotonic() - started, peak, largest)


def once(command: Sequence[object]) -> Usage:
    started = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"`{' '.join(map(str, command[:6]))}` failed.")
    return Usage(time.perf_counter() - started, usage.ru_maxrss * 1024)


def in_turns(commands: dict[str, Sequence[object]], rounds: int) -> dict[str, Usage]:
    """The median time and the highest memory of each."""
    runs = [{name: once(command) for name, command in commands.items()} for _ in range(rounds)]
    return {
        name: Usage(
            statistics.median(one[name].seconds for one in runs),
            max(one[name].peak_bytes for one in runs),
        )
        for name in commands
    }
