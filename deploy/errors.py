"""The two kinds of failure whose message is meant for the user. Use each in an `except` clause."""

from protocol.errors import RefusedError, RunError
from sponge_core.errors import InputError, TrainingError

BAD_INPUT = (InputError, RefusedError)
"""Exit status 2. Each is a `ValueError`."""

FAILED_RUN = (RunError, TrainingError)
"""Exit status 1. Each is a `RuntimeError`."""
