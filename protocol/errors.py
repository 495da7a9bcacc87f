"""Errors whose message is written for the user, and never quotes a note or a note's id."""

import errno
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path


class RefusedError(ValueError):
    """A study, a run folder or a checkpoint cannot be used. The message names the fix."""


class ForbiddenError(RefusedError):
    """The coordinator knows the caller, who has no right to this call, job or file."""


class NotesChangedError(RefusedError):
    """A node's notes, or its privacy rules, are not those that the study has used so far."""


class ChainError(RefusedError):
    """The signed ancestry that came with a checkpoint does not verify."""


class AccessError(RefusedError):
    """The certificate or the version is not accepted, so no call works until someone acts."""


class VersionError(AccessError):
    """The caller speaks another version of the protocol."""


class UnknownCallError(AccessError):
    """The coordinator is of an earlier release, which does not have this call."""


class RunError(RuntimeError):
    """A study stopped before its end. What was finished is kept."""


class NodeLostError(RunError):
    """A clinic's process died, so the same job may well succeed elsewhere."""


class TransportError(RunError):
    """The other end could not be reached, or was busy. Trying again may work."""


class BusyError(TransportError):
    """The coordinator has reached a limit on the rate of calls or the number of transfers."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the choice nearest to `word`, or all if none is near."""
    choices = list(choices)
    nearest = get_close_matches(word.lower(), choices, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(choices)}."


def describe_os_error(error: OSError) -> str:
    """Return a message that says what the operating system refused, and what to do about it."""
    path = Path(str(error.filename)) if error.filename else None
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        place = f" at {path.parent}" if path else ""
        return f"The disk is full{place}. Free some space and run the same command again."
    cause = error.strerror or type(error).__name__
    return f"{path}: {cause}. Check the path and its permissions." if path else f"{cause}."
