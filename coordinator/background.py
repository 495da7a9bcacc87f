"""Runs a chore in a background thread, so that its delays and failures never stop a study."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from protocol.errors import RefusedError, RunError
from protocol.logs import log_event

_QUICK_SECONDS = 1.0
_SECONDS_AFTER_A_FAILURE = 15
_SECONDS_TO_END = 30


@contextmanager
def repeating(
    name: str,
    chore: Callable[[], None],
    seconds: float | None = None,
    *,
    rest_factor: float = 4,
    warn: Callable[[Exception], None] | None = None,
) -> Iterator[Callable[[], None]]:
    """Run `chore` every `seconds`, and whenever the yielded function is called.

    Without `seconds`, it runs only on request and once more at the end. A slow run is followed by
    a rest of `rest_factor` times its excess CPU time. Of consecutive failures only the first is
    logged, by `warn` if that is given. Ctrl-C does not wait for the chore.
    """
    requested, ending = threading.Event(), threading.Event()

    def loop() -> None:
        first, last, failing = True, False, False
        while not last:
            requested.wait(_SECONDS_AFTER_A_FAILURE if seconds and failing else seconds)
            requested.clear()
            if (last := ending.is_set()) and seconds:
                return
            started = time.thread_time()
            try:
                chore()
                failing = False
            except Exception as error:
                if not failing:
                    (warn or log_failure)(error)
                failing = True
            if not first:  # The first run is slow only because it loads libraries.
                ending.wait(rest_factor * max(0, time.thread_time() - started - _QUICK_SECONDS))
            first = False

    def log_failure(error: Exception) -> None:
        quotable = isinstance(error, RefusedError | RunError | OSError)
        cause = str(error) if quotable else type(error).__name__
        log_event("upkeep_failed", logging.WARNING, chore=name, cause=cause)

    thread = threading.Thread(target=loop, name=name, daemon=True)
    thread.start()
    patience = _SECONDS_TO_END if seconds else None
    try:
        yield requested.set
    except KeyboardInterrupt:
        patience = 0
        raise
    finally:
        ending.set()
        requested.set()
        thread.join(patience)
