"""The entry point of `sponge`: gathers the commands, and turns each failure into one message."""

import errno
import logging
import os
import signal
import sys
import traceback
from typing import Annotated, NoReturn

import typer

from deploy.cli import audit, coordinator, data, models, node, runs, study, terms
from deploy.cli.options import command_group
from deploy.cli.printing import print_warnings
from sponge_core.process import collect_garbage_less_often
from sponge_core.terminal import EscapingStream

app = command_group("Train a diagnosis model across clinics while every note stays at its clinic.")
for command in (
    *(runs.demo, runs.simulate, runs.lineage, runs.export),
    *(models.predict, models.evaluate, models.explain, runs.report, runs.ui),
):
    app.command()(command)
for module in (data, terms, coordinator, study, node, audit):
    app.add_typer(module.app, name=module.__name__.rpartition(".")[2])
app.add_typer(runs.cache, name="cache")
for group in (app, *(info.typer_instance for info in app.registered_groups)):
    for entry in group.registered_commands if group else ():
        # Click would cut a summary that is longer than a line.
        entry.short_help = (entry.callback.__doc__ or "").partition("\n")[0]


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"sponge {version('sponge-fleet')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print Sponge's version.")
    ] = False,
) -> None:
    pass


class _WarningPrinter(logging.Handler):
    """Prints log records to the current `sys.stderr`, which progress bars replace while shown."""

    def emit(self, record: logging.LogRecord) -> None:
        """Print the record as a warning."""
        print_warnings([record.getMessage()])


def main() -> None:
    """Run the command in `sys.argv`, and exit with its status."""
    collect_garbage_less_often()
    log = logging.getLogger("sponge")
    log.handlers = [_WarningPrinter(logging.WARNING)]
    log.propagate = False
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    # Ids, headers, names and reasons come from files and from other parties.
    sys.stdout, sys.stderr = EscapingStream(sys.stdout), EscapingStream(sys.stderr)
    # Treat these signals as Ctrl-C, so that child processes are stopped on the way out.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    try:
        app(prog_name="sponge")
    except Exception as error:
        _fail(error)


def _fail(error: Exception) -> NoReturn:
    """Print one message for the error, and exit with 2 for bad input or else with 1."""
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
