"""Starts, watches and waits for the processes of a test."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from coordinator.run_folder import RunFolder


def command(*arguments):
    """Return the command line that runs `sponge` with `arguments`."""
    return [sys.executable, "-m", "deploy", *map(str, arguments)]


def run_sponge(*arguments, **options):
    """Run `sponge` in a separate process to its end. `options` go to `subprocess.run`."""
    return subprocess.run(command(*arguments), capture_output=True, text=True, **options)


def skip_or_fail(reason):
    """Skip a test that this machine cannot run, or fail it in CI, which must run every test."""
    if os.environ.get("SPONGE_TEST_EVERYTHING"):
        pytest.fail(reason)
    pytest.skip(reason)


def require_program(name, *places):
    """Return the path of a program that is on the search path or is one of `places`."""
    program = shutil.which(name) or next((path for path in places if path.exists()), None)
    return program or skip_or_fail(f"{name} is not installed")


def wait_until(condition, what, seconds=480):
    """Call `condition` until its result is true, and return that result.

    The limit of `seconds` only stops a test from hanging. It is no target for speed.
    """
    deadline = time.monotonic() + seconds
    while True:
        asked_at = time.monotonic()
        if result := condition():
            return result
        assert asked_at < deadline, f"Gave up waiting for {what}."
        # A costly condition is checked less often, or it would slow down what it waits for.
        time.sleep(min(0.02 + 4 * (time.monotonic() - asked_at), 5))


def alive(process):
    """Return whether a psutil process is running and is not a zombie."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def descendants_named(name, process):
    """Yield the descendants of `process` whose command line holds `name`."""
    for child in process.children(recursive=True):
        with suppress(psutil.Error):
            if name in " ".join(child.cmdline()):
                yield child


def jobs_done(run):
    """Return how many jobs a simulation has finished, or -1 before its nodes are set up."""
    started = (run / "nodes").exists()
    return len(RunFolder(run).history().jobs) if started else -1
