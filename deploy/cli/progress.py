"""Shows progress on standard error: bars on a terminal, and plain lines elsewhere."""

import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from sponge_core.progress import Progress

_SECONDS_BETWEEN_LINES = 15


def showing_progress() -> AbstractContextManager[Progress]:
    """Return a context that gives the API's `progress` callback, and clears its bars on exit."""
    return _bars() if sys.stderr.isatty() else nullcontext(_lines())


def _lines() -> Progress:
    started: dict[str, float] = {}
    printed: dict[str, float] = {}

    def show(task: str, done: int, total: int) -> None:
        now = time.monotonic()
        if done == 0 or task not in started:
            started[task] = printed[task] = now
        if done == total:
            line = f"{task}: {done}/{total} in {now - started.pop(task):.0f} s"
        elif now - printed[task] >= _SECONDS_BETWEEN_LINES:
            line, printed[task] = f"{task}: {done}/{total}", now
        else:
            return
        print(line, file=sys.stderr, flush=True)

    return show


@contextmanager
def _bars() -> Iterator[Progress]:
    from rich import progress as rich
    from rich.console import Console

    bars = rich.Progress(
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.MofNCompleteColumn(),
        rich.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
        speed_estimate_period=3600,
    )
    shown: dict[str, rich.TaskID] = {}

    def show(task: str, done: int, total: int) -> None:
        # The bars start late, so that they do not draw over the model hub's download bars.
        bars.start()
        if task not in shown:
            shown[task] = bars.add_task(task, total=total, completed=done)
        bars.update(shown[task], completed=done, total=total)
        if done == total:
            bars.remove_task(shown.pop(task))

    try:
        yield show
    finally:
        if bars.live.is_started:
            bars.stop()
