"""The `sponge` command in a process of its own."""

import subprocess
import sys
import time

import psutil

SPONGE = [sys.executable, "-m", "deploy"]


def command(*arguments):
    return [*SPONGE, *map(str, arguments)]


def run_sponge(*arguments, **options):
    return subprocess.run(command(*arguments), capture_output=True, text=True, **options)


def wait_until(condition, what, seconds=240):
    """The limit only stops a test from hanging. It is no target for speed."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}."
        time.sleep(0.02)
    return found


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
