"""Kinds of field that several records have."""

import re
from typing import Annotated

from pydantic import (
    BeforeValidator,
    Field,
    PlainSerializer,
)


def as_list(value: object) -> object:
    return [value] if isinstance(value, str | dict) else value


def unset(value: object) -> bool:
    """A field that is left out when it is not set changes no stored record's digest."""
    return value is None


Names = Annotated[tuple[str, ...], BeforeValidator(as_list), Field(min_length=1)]


_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def _seconds(value: object) -> object:
    if not isinstance(value, str):
        return value
    if not (found := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd])", value.strip())):
        raise ValueError(f"'{value}' is not a length of time. Write it as 90s, 30m, 12h or 3d")
    return round(float(found[1]) * _UNITS[found[2]], 3)


def _with_unit(seconds: float) -> str:
    unit = next((unit for unit, length in _UNITS.items() if seconds % length == 0), None)
    return f"{seconds / _UNITS[unit]:.0f}{unit}" if unit else f"{seconds:.3f}s"


Seconds = Annotated[
    float, BeforeValidator(_seconds), Field(gt=0, le=1e9), PlainSerializer(_with_unit)
]
"""Always written with its unit: a bare 3 that was meant as days must not be read as seconds."""
