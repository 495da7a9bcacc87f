"""The node's own log of all that left. An entry is on the disk before its subject is sent."""

import json
import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import JsonValue

FORMAT_VERSION = 1


class Departures:
    def __init__(self, path: Path) -> None:
        self.path = path

    def add(self, event: str, **fields: JsonValue) -> None:
        time = datetime.now(UTC).isoformat(timespec="seconds")
        entry = {"format_version": FORMAT_VERSION, "time": time, "event": event, **fields}
        with self.path.open("a+b") as log:
            # A power cut may have left half a line, which must not spoil this one.
            cut_off = log.tell() and os.pread(log.fileno(), 1, log.tell() - 1) != b"\n"
            log.write(b"\n" * bool(cut_off) + json.dumps(entry).encode() + b"\n")
            log.flush()
            os.fsync(log.fileno())

    def entries(self) -> list[dict[str, Any]]:
        entries = []
        for line in self.path.read_bytes().splitlines() if self.path.exists() else ():
            with suppress(ValueError):
                entries.append(json.loads(line))
        return entries
