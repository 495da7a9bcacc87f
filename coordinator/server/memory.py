"""Keeps a server's memory from growing with its threads."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def share_one_heap() -> None:
    """Make all threads of this process allocate from one glibc heap.

    By default each busy thread gets a heap, which never shrinks. Python's threads take turns
    anyway, so one heap costs little.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)
        # Otherwise each chunk's pages go back to the system, and are faulted in again for the next.
        mallopt(_M_MMAP_THRESHOLD, 4 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 32 * 2**20)
