"""Structured logs: one JSON object for each event. No caller passes a note, a key or a token."""

import json
import logging
from datetime import UTC, datetime

from pydantic import JsonValue

_log = logging.getLogger("sponge")


def log_event(event: str, level: int = logging.INFO, **fields: JsonValue) -> None:
    """Log a named event with its fields."""
    _log.log(level, "%s %s", event, fields, extra={"event": event, "fields": fields})


def log_as_json(handler: logging.Handler) -> None:
    """Send Sponge's log to `handler` alone, as JSON lines."""
    handler.setFormatter(_JsonLines())
    _log.handlers, _log.propagate = [handler], False
    _log.setLevel(logging.INFO)


class _JsonLines(logging.Formatter):
    """Formats events, and plain messages too, as JSON."""

    def format(self, record: logging.LogRecord) -> str:
        """Return one line with the time, the level, the event and the event's fields."""
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": getattr(record, "event", "message"),
            **getattr(record, "fields", {"text": record.getMessage()}),
        }
        return json.dumps(line, ensure_ascii=False)
