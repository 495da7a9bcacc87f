"""Failures whose message is written for the user. None of them quotes a note or an id."""

import errno
from pathlib import Path


class RefusedError(ValueError):
    """A study, a run folder or a checkpoint cannot be used. The message names the fix."""


class AccessError(RefusedError):
    """No call will work until someone acts: the certificate or the version is not accepted."""


class RunError(RuntimeError):
    """A study stopped before its end. What was finished is kept."""


class NodeLostError(RunError):
    """A clinic's process died, so the same job may well succeed elsewhere."""


class TransportError(RunError):
    """The other end could not be reached, or was busy. Trying again may work."""


def describe_os_error(error: OSError) -> str:
    """What the system refused, and what to do about it."""
    path = Path(str(error.filename)) if error.filename else None
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        place = f" at {path.parent}" if path else ""
        return f"The disk is full{place}. Free some space and run the same command again."
    cause = error.strerror or type(error).__name__
    return f"{path}: {cause}. Check the path and its permissions." if path else f"{cause}."
