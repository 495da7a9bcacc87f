"""Tunes Python's garbage collector, only in processes that Sponge itself starts."""

import atexit
import functools
import gc


@functools.cache
def collect_garbage_less_often() -> None:
    """Raise the collector's threshold, since collections take a quarter of torch's import time."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
