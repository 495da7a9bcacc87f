"""The process of the coordinator, or of one node, in a simulation over gRPC."""

import logging
import sys
import threading
import time
from pathlib import Path

from deploy.simulation.engines.processes import Fleet, receive_fleet
from protocol.files import write_atomically
from protocol.logs import log_as_json

_HEARTBEAT_SECONDS = 0.2


def main(role: str, folder: Path) -> None:
    """Work as the `coordinator` or a `node` in `folder`, until the command ends."""
    fleet = receive_fleet()
    log_as_json(logging.StreamHandler())
    if role == "coordinator":
        _serve(fleet)
    else:
        from clinic_node.pilot.hospital import HospitalNode

        HospitalNode(folder).run()


def _serve(fleet: Fleet) -> None:
    from google.protobuf.message import Message

    from coordinator.run_folder import RunFolder
    from coordinator.server.server import serving
    from coordinator.settings import CoordinatorSettings

    saved: set[bytes] = set()

    def save_message(call: str, message: Message) -> None:
        content = message.SerializeToString()
        if fleet.messages and content not in saved:
            if len(content) < 4096:  # Most heartbeats repeat, and are saved only once.
                saved.add(content)
            write_atomically(fleet.messages / f"{time.time_ns()}-{call}.pb", content)

    settings = CoordinatorSettings(port=0, heartbeat=_HEARTBEAT_SECONDS, most_at_work=fleet.workers)
    tap = save_message if fleet.messages else None
    # No upkeep: the command writes the outputs, and a clinic that starts slowly is not absent.
    with serving(RunFolder(fleet.run), settings, upkeep=False, tap=tap) as port:
        print(port, flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
