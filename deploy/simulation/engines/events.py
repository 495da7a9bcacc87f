"""How Flower's processes report to the command: by datagrams on a socket in a private folder."""

import socket
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from protocol.records import Record

SOCKET_NAME = "events"
MOST_EVENT_BYTES = 65_536


class Event(Record):
    """A report of progress, or of how the simulation ended."""

    kind: Literal["progress", "finished", "bad input", "failed", "lost"]
    text: str = ""
    """The task, or the failure's message."""
    done: int = 0
    total: int = 0


@dataclass(frozen=True)
class Reporter:
    """A `Progress` callback that reaches the command's socket at `address` from any process."""

    address: str

    def __call__(self, task: str, done: int, total: int) -> None:
        self.send(Event(kind="progress", text=task, done=done, total=total))

    def send(self, event: Event) -> None:
        """Send an event. A failure means that the command is gone, so it is ignored."""
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(event.canonical(), self.address)
