"""Starts Flower in a process group of its own, and follows it to its end."""

import logging
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

from coordinator.run_folder import RunFolder
from deploy.simulation.engines.events import LONGEST, Event
from deploy.simulation.engines.fleet import Fleet, import_path
from deploy.simulation.engines.ray_isolation import isolated_environment
from protocol.errors import NodeLostError, RefusedError, RunError
from protocol.jobs.offer import Progress
from protocol.signing.signatures import Signer

EVENTS_SOCKET = "events"

# Ray adds some 70 characters to this folder for its sockets, and a socket's path may have 103.
_LONGEST_TEMP_ROOT = 16
_MOST_LOSSES = 2
"""With no job finished in between."""


def run_on_flower(fleet: Fleet, progress: Progress) -> None:
    """On a cluster, work that is lost with a machine starts again on those that are left."""
    _enrol(fleet)
    losses = Counter[int]()
    while True:
        try:
            return _run(fleet, progress)
        except NodeLostError as error:
            losses[done := sum(len(arm.jobs) for arm in RunFolder(fleet.run).histories())] += 1
            if not fleet.placement.ray_address or losses[done] > _MOST_LOSSES:
                raise
            cause = str(error).partition(". ")[0]
            logging.getLogger("sponge").warning("%s. Going on with the rest of the cluster.", cause)


def _run(fleet: Fleet, progress: Progress) -> None:
    root = None if len(tempfile.gettempdir()) <= _LONGEST_TEMP_ROOT else "/tmp"
    log = fleet.run / "engine.log"
    with (
        tempfile.TemporaryDirectory(prefix="sponge-", dir=root, ignore_cleanup_errors=True) as home,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as events,
        log.open("ab") as output,
    ):
        events.bind(str(Path(home, EVENTS_SOCKET)))
        events.settimeout(0.5)
        with subprocess.Popen(
            [sys.executable, "-P", "-m", "deploy.simulation.engines.flower_process", home],
            env=isolated_environment(Path(home), fleet.placement.ray_address)
            | {"PYTHONPATH": import_path()},
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            bufsize=0,
            start_new_session=True,
        ) as engine:
            try:
                assert engine.stdin is not None
                with suppress(BrokenPipeError):
                    engine.stdin.write(fleet.canonical() + b"\n")
                _follow(engine, events, progress, log)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(engine.pid, signal.SIGKILL)


def _enrol(fleet: Fleet) -> None:
    """Flower has no enrolment of its own, so each node's signing key is put on record here."""
    keys = {node.clinic: Signer.of_folder(node.folder).fingerprint for node in fleet.nodes}
    with RunFolder(fleet.run).registry.writing() as book:
        for clinic, key in keys.items():
            if book.state.keys.get(clinic) != key:
                book.enrol(clinic, "node", key)


def _follow(
    engine: subprocess.Popen[bytes], events: socket.socket, progress: Progress, log: Path
) -> None:
    while True:
        alive = engine.poll() is None
        try:
            event = Event.model_validate_json(events.recv(LONGEST))
        except TimeoutError:
            if alive:
                continue
            raise RunError(
                "Flower stopped before the study's end, most often for lack of memory. "
                f"See {log}, and run the same command again to resume."
            ) from None
        match event.kind:
            case "progress":
                progress(event.text, event.done, event.total)
            case "finished":
                return
            case "bad input":
                raise RefusedError(event.text)
            case "lost":
                raise NodeLostError(event.text)
            case "failed":
                raise RunError(event.text)
