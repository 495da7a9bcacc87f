"""Keeps a server's memory from growing with its threads."""

import ctypes
import platform

_M_ARENA_MAX = -8


def share_one_heap() -> None:
    """glibc gives each busy thread a heap of its own, and each keeps the most that it ever held.

    Python's threads take turns anyway, so one heap costs little. This acts on the whole process.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
