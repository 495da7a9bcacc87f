"""Kinds of field that several records have."""

from typing import Annotated

from pydantic import BeforeValidator, Field


def as_list(value: object) -> object:
    return [value] if isinstance(value, str | dict) else value


def unset(value: object) -> bool:
    """A field that is left out when it is not set changes no stored record's digest."""
    return value is None


Names = Annotated[tuple[str, ...], BeforeValidator(as_list), Field(min_length=1)]
