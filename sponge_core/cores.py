"""Counts the CPU cores that this process may use, without importing torch."""

import os


def core_count() -> int:
    """Return the cores that this process is allowed to run on, or else all of the machine's."""
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1
