"""The `sponge` command in a process of its own."""

import re
import shutil
import subprocess
import sys
import time

import psutil

from coordinator.run_folder import RunFolder

SPONGE = [sys.executable, "-m", "deploy"]


def command(*arguments):
    return [*SPONGE, *map(str, arguments)]


def run_sponge(*arguments, **options):
    return subprocess.run(command(*arguments), capture_output=True, text=True, **options)


def wait_until(condition, what, seconds=480):
    """The limit only stops a test from hanging. It is no target for speed."""
    deadline = time.monotonic() + seconds
    while True:
        asked = time.monotonic()
        if found := condition():
            return found
        assert asked < deadline, f"Gave up waiting for {what}."
        # A costly question is asked less often, or it would slow down what it waits for.
        time.sleep(min(0.02 + 4 * (time.monotonic() - asked), 5))


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def jobs_done(run):
    started = (run / "nodes").exists()
    return len(RunFolder(run).history().jobs) if started else -1


def tracer(log):
    """A prefix that logs a command's sockets, or none if that cannot be done."""
    strace = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect,bind,sendto", "-o", log]
    works = shutil.which("strace") and not subprocess.run([*strace, "true"]).returncode
    return strace if works else []


def require_loopback(trace):
    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', trace))
    assert addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
