"""What commands print: results to standard output, and progress and warnings to standard error."""

import json
import logging
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sponge_core.progress import Progress
from sponge_core.terminal import one_line, printable, unescaped
from sponge_core.text_tables import fraction, table_lines

if TYPE_CHECKING:
    from coordinator.registry.lineage import Checkpoint


def print_json(value: object) -> None:
    """Print a value as indented JSON."""
    print(json.dumps(value, indent=2))


def print_table(rows: Sequence[Sequence[object]], left: int = 1) -> None:
    """Print rows with the first `left` columns aligned left and the rest right."""
    print(*table_lines(rows, left), sep="\n")


def print_metrics(metrics: Mapping[str, Any]) -> None:
    """Print a line for each count or score."""
    print_table([(k, v if isinstance(v, int) else fraction(v)) for k, v in metrics.items()])


def print_exported(checkpoint: "Checkpoint", out: Path) -> None:
    """Say which checkpoint was exported to the folder `out`, and which clinics shaped it."""
    print(f"Exported {checkpoint.sequence or 'genesis'} ({checkpoint.id[:12]}) to {out}")
    print(checkpoint.origin)


def print_warnings(warnings: Iterable[str]) -> None:
    """Print each warning on standard error."""
    for warning in warnings:
        # Progress bars put a stream of their own in place, which would obey colour codes.
        print(f"warning: {printable(warning)}", file=sys.stderr)


@contextmanager
def as_a_service() -> Iterator[None]:
    """Log JSON lines to standard error, and end with status 0 on Ctrl-C or SIGTERM."""
    from protocol.logs import log_as_json

    log_as_json(logging.StreamHandler())
    with suppress(KeyboardInterrupt):
        yield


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
        print(one_line(line), file=sys.stderr, flush=True)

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
        console=Console(file=unescaped(sys.stderr)),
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
            shown[task] = bars.add_task(one_line(task), total=total, completed=done)
        bars.update(shown[task], completed=done, total=total)
        if done == total:
            bars.remove_task(shown.pop(task))

    try:
        yield show
    finally:
        if bars.live.is_started:
            bars.stop()
