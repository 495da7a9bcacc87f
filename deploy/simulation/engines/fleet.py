"""What an engine needs to know to run a study."""

import os
import sys
from pathlib import Path

from clinic_node.settings import NodeSettings
from deploy.simulation.engines.placement import Placement, clinics_at_once
from protocol.errors import RefusedError
from protocol.records import Record

# Small matrices gain little from more threads, and each worker holds a backbone in memory.
MOST_THREADS = 4
MOST_WORKERS = 4


class Fleet(Record):
    run: Path
    nodes: tuple[NodeSettings, ...]
    workers: int
    """How many clinics may be at work at once."""
    gpus: int
    placement: Placement
    messages: Path | None
    """A folder that gets a copy of every message."""


def cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def thread_count(given: int | None) -> int:
    if given is not None and given < 1:
        raise RefusedError(f"--threads is {given}. Give 1 or more.")
    return given or min(cores(), MOST_THREADS)


def import_path() -> str:
    """An engine's processes must run this very Sponge, however it was found."""
    return os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)


def worker_count(threads: int, clinics: int, gpus: int, placement: Placement) -> int:
    """On this machine. A cluster's are counted once it is joined."""
    share = 0 if placement.ray_address else placement.gpu_for_each(gpus)
    return max(1, min(clinics_at_once(cores(), gpus, threads, share), clinics, MOST_WORKERS))
