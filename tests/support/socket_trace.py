"""Logs the addresses that a command uses with strace, and checks that all are on loopback."""

import re
import shutil
import subprocess

from tests.support.processes import skip_or_fail

_ADDRESS = re.compile(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"')
_LOOPBACK = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def tracer(log):
    """Return a prefix that logs a command's socket calls to `log`, or [] without a working strace.

    The command can then still serve other checks, and `require_loopback` reports the missing log.
    """
    strace = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect,bind,sendto", "-o"]
    works = shutil.which("strace") and not subprocess.run([*strace, "/dev/null", "true"]).returncode
    return [*strace, log] if works else []


def require_loopback(log):
    """Assert that the trace in `log` has an address, and that every address is on loopback."""
    if not log.exists():
        skip_or_fail("strace is missing or may not trace here, so no socket was checked")
    addresses = set(_ADDRESS.findall(log.read_text()))
    assert addresses, "The trace holds no address."
    assert addresses <= _LOOPBACK, f"Not on loopback: {sorted(addresses - _LOOPBACK)}"
