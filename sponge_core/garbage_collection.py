"""Python's collector of cycles, in the processes that are Sponge's own."""

import atexit
import functools
import gc


@functools.cache
def collect_garbage_less_often() -> None:
    """Importing torch makes a million objects, and a quarter of its time goes on scanning them."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
