"""What the commands that run until they are stopped have in common."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def as_a_service() -> Iterator[None]:
    """Log JSON lines to standard error, and end with status 0 on Ctrl-C or SIGTERM."""
    from protocol.logs import log_as_json

    log_as_json(logging.StreamHandler())
    with suppress(KeyboardInterrupt):
        yield
