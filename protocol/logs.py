"""Structured logs: one JSON object for each event. No caller passes a note, a key or a token."""

import json
import logging
from datetime import UTC, datetime

from pydantic import JsonValue

_log = logging.getLogger("sponge")


def log_event(event: str, level: int = logging.INFO, **fields: JsonValue) -> None:
    _log.log(level, "%s %s", event, fields, extra={"event": event, "fields": fields})


def log_as_json(handler: logging.Handler) -> None:
    handler.setFormatter(_JsonLines())
    _log.handlers, _log.propagate = [handler], False
    _log.setLevel(logging.INFO)


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": getattr(record, "event", "message"),
            **getattr(record, "fields", {"text": record.getMessage()}),
        }
        return json.dumps(line, ensure_ascii=False)
