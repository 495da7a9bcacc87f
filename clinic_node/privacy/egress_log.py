"""The node's own log of all that left. An entry is on the disk before its subject is sent."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from protocol.files import append_line

FORMAT_VERSION = 1


class EgressLog:
    def __init__(self, path: Path) -> None:
        self.path = path

    def add(self, event: str, **fields: JsonValue) -> None:
        time = datetime.now(UTC).isoformat(timespec="seconds")
        entry = {"format_version": FORMAT_VERSION, "time": time, "event": event, **fields}
        append_line(self.path, json.dumps(entry).encode())

    def entries(self) -> list[dict[str, Any]]:
        entries = []
        for line in self.path.read_bytes().splitlines() if self.path.exists() else ():
            with suppress(ValueError):
                entries.append(json.loads(line))
        return entries
