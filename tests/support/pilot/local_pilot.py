"""Runs a pilot on this machine, with the coordinator and each node in a separate process."""

import json
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import yaml

import sponge
from tests.support.pilot.relay import Relay

COORDINATOR = "coordinator"


def free_port() -> int:
    """Return a loopback port on which nothing listens."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def make_coordinator(folder: Path, **settings: object) -> tuple[sponge.Coordinator, int]:
    """Set up a coordinator with `settings` on a free port, and return it with the port."""
    port = free_port()
    coordinator = sponge.Coordinator.init(folder, address=f"127.0.0.1:{port}")
    file = folder / "coordinator.yaml"
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | settings))
    return coordinator, port


class LocalPilot:
    """A pilot whose coordinator and nodes are `sponge` processes that can be killed.

    Each node reaches the coordinator through a relay, so its connection can be slowed or cut.
    Each process has a folder and a log in `folder`. `settings` go into `coordinator.yaml`.
    """

    def __init__(self, folder: Path, **settings: object) -> None:
        self.folder = folder
        self.run = folder / COORDINATOR
        self.coordinator, self.port = make_coordinator(self.run, **settings)
        self.operator = sponge.Operator(self.run)
        self.nodes: dict[str, sponge.ClinicNode] = {}
        self.relays: dict[str, Relay] = {}
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self._log_offsets: dict[str, int] = {}

    def __enter__(self) -> Self:
        self.start(COORDINATOR)
        return self

    def __exit__(self, *_: object) -> None:
        for name in list(self.processes):
            self.kill(name)
        for relay in self.relays.values():
            relay.close()

    def add_node(self, name: str, data: Path, bytes_a_second: float, **settings: object) -> None:
        """Enrol and start a node whose connection carries at most `bytes_a_second`."""
        relay = self.relays[name] = Relay(self.port, bytes_a_second)
        self.nodes[name] = sponge.ClinicNode.init(
            self.folder / name, data=data, studies=["*"], proxy=relay.url, **settings
        )
        self.nodes[name].enroll(self.coordinator.invite(name))
        self.start(name)

    def start(self, name: str) -> None:
        """Start the named node, or start the coordinator and wait until it answers."""
        action = ("coordinator", "serve") if name == COORDINATOR else ("node", "run")
        with (self.folder / f"{name}.log").open("ab") as log:
            command = [sys.executable, "-m", "deploy", *action, str(self.folder / name)]
            self.processes[name] = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log)
        while name == COORDINATOR:
            self.require_running()
            with suppress(*sponge.FAILED_RUN):
                self.coordinator.health()
                break
            time.sleep(0.1)

    def kill(self, name: str) -> None:
        """Kill the named process with SIGKILL, and wait until it is gone."""
        process = self.processes.pop(name)
        process.kill()
        # Its output closes only when a process that was forked for it has ended too.
        process.communicate()

    def require_running(self) -> None:
        """Raise an error if a process has ended without being killed."""
        for name, process in self.processes.items():
            if process.poll() is not None:
                last = (self.folder / f"{name}.log").read_text()[-500:]
                raise RuntimeError(f"{name} ended by itself: {last}")

    def new_events(self, name: str) -> Iterator[dict[str, Any]]:
        """Return the events that the named process has logged since the last call."""
        with (self.folder / f"{name}.log").open("rb") as log:
            log.seek(self._log_offsets.get(name, 0))
            lines = [line for line in log if line.endswith(b"\n")]
        self._log_offsets[name] = self._log_offsets.get(name, 0) + sum(map(len, lines))
        return (json.loads(line) for line in lines if line.startswith(b"{"))
