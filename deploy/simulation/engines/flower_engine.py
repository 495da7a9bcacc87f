"""The Flower engine: starts Flower's simulation in a process of its own, and follows its events."""

import logging
import socket
import tempfile
from collections import Counter
from pathlib import Path

from coordinator.run_folder import RunFolder
from deploy.simulation.engines.processes import SOCKET_NAME, Event, Fleet, Process, engine_process
from deploy.simulation.engines.ray_isolation import isolated_environment
from protocol.errors import NodeLostError, RefusedError, RunError
from protocol.jobs.status import Progress
from protocol.signing.signatures import Signer

# Ray adds some 70 characters to this folder for its sockets, and a socket's path may have 103.
_LONGEST_TEMP_ROOT = 16
_MOST_EVENT_BYTES = 65_536
_MOST_LOSSES = 2  # How often a cluster may lose a machine with no job finished in between.


def run_on_flower(fleet: Fleet, progress: Progress) -> None:
    """Run the fleet's jobs on Flower. If a cluster loses a machine, go on with the others."""
    _enrol(fleet)
    losses = Counter[int]()
    while True:
        try:
            return _run(fleet, progress)
        except NodeLostError as error:
            done = sum(len(arm.jobs) for arm in RunFolder(fleet.run).histories())
            losses[done] += 1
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
    ):
        events.bind(str(Path(home, SOCKET_NAME)))
        events.settimeout(0.5)
        arguments = ["deploy.simulation.engines.flower_process", home]
        environment = isolated_environment(Path(home), fleet.placement.ray_address)
        with engine_process(arguments, fleet, environment, log) as engine:
            _follow(engine, events, progress, log)


def _enrol(fleet: Fleet) -> None:
    """Record each node's signing key in the ledger, since Flower has no enrolment of its own."""
    keys = {node.clinic: Signer.of_folder(node.folder).fingerprint for node in fleet.nodes}
    with RunFolder(fleet.run).registry.writing() as ledger:
        for clinic, key in keys.items():
            if ledger.state.keys.get(clinic) != key:
                ledger.record_enrolment(clinic, "node", key)


def _follow(engine: Process, events: socket.socket, progress: Progress, log: Path) -> None:
    """Pass on the engine's progress until it finishes, and raise the error that it reports."""
    while True:
        alive = engine.poll() is None
        try:
            event = Event.model_validate_json(events.recv(_MOST_EVENT_BYTES))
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
