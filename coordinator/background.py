"""Keeps MLflow up to date beside a study, and never stands in the study's way."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from protocol.errors import RefusedError, RunError
from protocol.logs import log_event

_log = logging.getLogger("sponge")

# A sync reads the whole mirror, which grows. A slow one is followed by a rest that is longer still.
_QUICK_SECONDS, _REST = 1.0, 20


@contextmanager
def following(sync: Callable[[], None]) -> Iterator[Callable[[], None]]:
    """Yields a function that asks for a `sync` in the background. One more is made at the end.

    A failure is logged once, and the next request tries again.
    """
    wanted, ending = threading.Event(), threading.Event()

    def follow() -> None:
        warned = last = begun = False
        while not last:
            wanted.wait()
            wanted.clear()
            last, started = ending.is_set(), time.thread_time()
            try:
                sync()
                warned = False
            except Exception as error:
                if not warned:
                    _log.warning("The study goes on without MLflow. %s", error)
                warned = True
            # The first also loads the library and makes the store.
            ending.wait(begun * _REST * max(0, time.thread_time() - started - _QUICK_SECONDS))
            begun = True

    thread = threading.Thread(target=follow, name="mlflow", daemon=True)
    thread.start()
    interrupted = False
    try:
        yield wanted.set
    except KeyboardInterrupt:
        interrupted = True
        raise
    finally:
        ending.set()
        wanted.set()
        thread.join(0 if interrupted else None)


_SECONDS_AFTER_A_FAILURE = 15
_REST_FOR_EACH_SECOND_OF_WORK = 4
_SECONDS_TO_END = 30


@contextmanager
def repeating(name: str, chore: Callable[[], None], seconds: float) -> Iterator[None]:
    """Do `chore` every so many `seconds` in the background, and less often if it is slow."""
    ending = threading.Event()

    def repeat() -> None:
        rest, failing = seconds, False
        while not ending.wait(rest):
            started = time.thread_time()
            try:
                chore()
                spent = time.thread_time() - started
                rest, failing = max(seconds, _REST_FOR_EACH_SECOND_OF_WORK * spent), False
            except Exception as error:
                known = isinstance(error, RefusedError | RunError | OSError)
                if not failing:
                    cause = str(error) if known else type(error).__name__
                    log_event("upkeep_failed", logging.WARNING, chore=name, cause=cause)
                rest, failing = _SECONDS_AFTER_A_FAILURE, True

    thread = threading.Thread(target=repeat, name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ending.set()
        thread.join(_SECONDS_TO_END)
