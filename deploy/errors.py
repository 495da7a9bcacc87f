"""The two kinds of failure whose message is meant for the user. Use each in an `except` clause."""

from protocol.errors import RefusedError, RunError
from sponge_core.errors import InputError, TrainingError

BAD_INPUT = (InputError, RefusedError)
"""The errors for a wrong file or setting. Each is a `ValueError`, and gives exit status 2."""

FAILED_RUN = (RunError, TrainingError)
"""The errors for work that failed. Each is a `RuntimeError`, and gives exit status 1."""
