"""The coordinator or a node of a simulation over gRPC. It ends when the command does."""

import logging
import os
import sys
import threading
import time
from pathlib import Path

from deploy.simulation.engines.fleet import Fleet
from protocol.files import write_atomically
from protocol.logs import log_as_json
from sponge_core.garbage_collection import collect_garbage_less_often

_HEARTBEAT_SECONDS = 0.2


def main(role: str, folder: Path) -> None:
    collect_garbage_less_often()
    fleet = Fleet.model_validate_json(sys.stdin.buffer.readline())
    threading.Thread(target=_end_with_the_command, daemon=True).start()
    log_as_json(logging.StreamHandler())
    if role == "coordinator":
        _serve(fleet)
    else:
        from clinic_node.pilot.hospital import Hospital

        Hospital(folder).run()


def _serve(fleet: Fleet) -> None:
    from google.protobuf.message import Message

    from coordinator.run_folder import RunFolder
    from coordinator.server.server import serving
    from coordinator.settings import CoordinatorSettings

    kept: set[bytes] = set()

    def keep(call: str, message: Message) -> None:
        # Most heartbeats are the same as the last.
        if fleet.messages and (content := message.SerializeToString()) not in kept:
            kept.update([content] if len(content) < 4096 else [])
            write_atomically(fleet.messages / f"{time.time_ns()}-{call}.pb", content)

    settings = CoordinatorSettings(port=0, heartbeat=_HEARTBEAT_SECONDS, most_at_work=fleet.workers)
    run, tap = RunFolder(fleet.run), keep if fleet.messages else None
    # The command writes the outputs, and no clinic is absent however slowly it starts.
    with serving(run, settings, upkeep=False, tap=tap) as port:
        print(port, flush=True)
        threading.Event().wait()


def _end_with_the_command() -> None:
    while os.read(0, 1):
        pass
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
