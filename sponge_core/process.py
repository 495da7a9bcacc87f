"""The CPU cores and the garbage collector of this process. Nothing here imports torch."""

import atexit
import functools
import gc
import os


def core_count() -> int:
    """Return the cores that this process is allowed to run on, or else all of the machine's."""
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


@functools.cache
def collect_garbage_less_often() -> None:
    """Raise the collector's threshold, since collections take a quarter of torch's import time."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
