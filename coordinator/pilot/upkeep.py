"""What a coordinator does between calls. A failure here is logged, and never stops a study."""

import gc
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from coordinator.outputs import keep_mirrors, write_report
from coordinator.pilot.absence import AbsenceWatch
from coordinator.pilot.desk import Desk
from coordinator.registry.history import History
from coordinator.run_folder import RunFolder
from protocol.errors import RefusedError, RunError
from protocol.events import log_event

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


def applying_absence_rules(desk: Desk) -> Callable[[], None]:
    watch = AbsenceWatch(desk.leases)

    def apply() -> None:
        for study, history in desk.registry.histories().items():
            # Decided again under the registry's lock, in case a result has just come in.
            if watch.due(history):
                desk.registry.amend(study, watch.due)
            elif history.averages_due:
                desk.registry.judge(study)

    return apply


class Publisher:
    """Brings the reports and MLflow up to date with the studies that have changed."""

    def __init__(self, run: RunFolder) -> None:
        self.run = run
        self._published: dict[tuple[str, str], str] = {}

    def reports(self) -> None:
        written = set[str]()
        for history in self._changed("report"):
            if history.family in written:
                continue
            write_report(self.run, history)
            written.add(history.family)
            # Figures are large, and full of cycles that would wait long for a collection.
            gc.collect()

    def mlflow(self) -> None:
        for history in self._changed("mlflow"):
            keep_mirrors(self.run, [history])

    def _changed(self, output: str) -> Iterator[History]:
        for history in self.run.histories():
            if self._published.get((output, history.id)) != history.ledger_hash:
                yield history
                self._published[output, history.id] = history.ledger_hash
