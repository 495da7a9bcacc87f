"""Pydantic field types that study files, settings files and records share."""

import re
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PlainSerializer

_UNIT_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def is_unset(value: object) -> bool:
    """Tell `exclude_if` to omit a field that is None, so older records keep their digests."""
    return value is None


def is_empty(value: object) -> bool:
    """Tell `exclude_if` to omit a field that is empty or false, as `is_unset` does for None."""
    return not value


def as_list(value: object) -> object:
    """Wrap a single value in a list, so that a file may give one item without brackets."""
    return [value] if isinstance(value, str | dict) else value


def _parse_duration(value: object) -> object:
    if not isinstance(value, str):
        return value
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd])", value.strip())):
        raise ValueError(f"'{value}' is not a length of time. Write it as 90s, 30m, 12h or 3d")
    return round(float(match[1]) * _UNIT_SECONDS[match[2]], 3)


def _format_duration(seconds: float) -> str:
    unit = next((unit for unit, length in _UNIT_SECONDS.items() if seconds % length == 0), None)
    return f"{seconds / _UNIT_SECONDS[unit]:.0f}{unit}" if unit else f"{seconds:.3f}s"


Seconds = Annotated[
    float, BeforeValidator(_parse_duration), Field(gt=0, le=1e9), PlainSerializer(_format_duration)
]
"""A duration, written with its unit so that a 3 meant as days is never read as seconds."""

Names = Annotated[tuple[str, ...], BeforeValidator(as_list), Field(min_length=1)]
"""One or more names."""

FormatVersion = Annotated[Literal[1], BeforeValidator(lambda value: 1 if value == "1" else value)]
"""The format version of a YAML file, whose values are all read as text."""
