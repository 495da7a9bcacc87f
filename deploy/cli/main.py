"""The entry point: gathers the commands, and turns each failure into one message."""

import errno
import logging
import os
import signal
import sys
import traceback
from typing import Annotated, NoReturn

import typer

from deploy.cli import audit, cache, coordinator, data, models, node, runs, study, terms
from deploy.cli.options import group
from sponge_core.garbage_collection import collect_garbage_less_often

app = group("Train a diagnosis model across clinics while every note stays at its clinic.")
for command in (
    *(runs.demo, runs.simulate, runs.lineage, runs.export),
    *(models.predict, models.evaluate, models.explain, runs.report, runs.ui),
):
    app.command()(command)
for name, module in {
    "data": data,
    "terms": terms,
    "coordinator": coordinator,
    "study": study,
    "node": node,
    "audit": audit,
    "cache": cache,
}.items():
    app.add_typer(module.app, name=name)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"sponge {version('sponge-fleet')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    pass


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Progress bars replace `sys.stderr` while they show, so it is looked up each time.
        print(f"warning: {record.getMessage()}", file=sys.stderr)


def main() -> None:
    collect_garbage_less_often()
    log = logging.getLogger("sponge")
    log.handlers, log.propagate = [_Warnings(logging.WARNING)], False
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    # Whatever was started is then stopped on the way out, as it is on Ctrl-C.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    try:
        app(prog_name="sponge")
    except Exception as error:
        _fail(error)


def _fail(error: Exception) -> NoReturn:
    from deploy.errors import BAD_INPUT, FAILED_RUN
    from protocol.errors import describe_os_error

    if isinstance(error, (*BAD_INPUT, *FAILED_RUN)):
        message, status = str(error), 2 if isinstance(error, BAD_INPUT) else 1
    elif isinstance(error, OSError) and error.errno:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        message, status = describe_os_error(error), 1 if full or not error.filename else 2
    elif isinstance(error, MemoryError):
        message, status = "Out of memory. Close other programs and run the command again.", 1
    else:
        # The exception's own text is left out, since it might quote a note.
        frame = traceback.extract_tb(error.__traceback__)[-1]
        message = (
            f"Sponge has a fault: {type(error).__name__} at {frame.filename}, line {frame.lineno}. "
            "Please report it. SPONGE_DEBUG=1 shows more, which may quote a note."
        )
        status = 1
    if os.environ.get("SPONGE_DEBUG"):
        traceback.print_exception(error)
    print(f"error: {message}", file=sys.stderr)
    sys.exit(status)
