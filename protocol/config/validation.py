"""Validates settings: shared pydantic field types, and one plain message for a list of problems."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, Field, PlainSerializer, ValidationError

from protocol.errors import RefusedError, suggestion

_UNIT_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
Model = TypeVar("Model", bound=BaseModel)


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


Location = tuple[str | int, ...]
"""The keys and list indexes that lead to a value."""


def validate_settings(model: type[Model], values: Mapping[str, object]) -> Model:
    """Build `model` from a caller's arguments. A value of None takes the setting's default."""
    try:
        return model.model_validate({key: v for key, v in values.items() if v is not None})
    except ValidationError as error:
        message = describe_validation_error(error, model, lambda _: "A setting is wrong")
        raise RefusedError(message) from None


def describe_validation_error(
    error: ValidationError,
    model: type[BaseModel],
    place: Callable[[Location], str],
    under: Location = (),
) -> str:
    """Describe the first problem and its fix. `place` names a location, such as a file's line.

    `under` is the location of the part of the file that `model` was given.
    """
    # A misspelt key also makes the right one missing, and the misspelling is the cause.
    problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    location = tuple(part for part in problem["loc"] if part != "[key]")
    in_file = (*under, *location)
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in in_file)[1:]
    value = problem["input"]
    match problem["type"]:
        case "extra_forbidden":
            fields = _model_at(model, location).model_fields
            known = [name for name in fields if name != "format_version"]
            cause = f"unknown key '{key}'. {suggestion(str(location[-1]), known)}"
        case "missing":
            cause = f"'{key}' is missing. Add it"
        case "too_short" | "string_too_short":
            cause = f"'{key}' is empty. Fill it in"
        case "model_type" | "dict_type":
            cause = f"'{key}' must hold keys with values, as in {{key: value}}"
        case "value_error":
            cause = problem["msg"].removeprefix("Value error, ")
        case _:
            shown = f" is '{value}', but" if isinstance(value, str | int | float) else ""
            cause = f"'{key}'{shown} {problem['msg'].removeprefix('Input ')}"
    return f"{place(in_file)}: {cause}{'' if cause.endswith(('.', '?')) else '.'}"


def _model_at(model: type[BaseModel], location: Location) -> type[BaseModel]:
    """Return the nested model that the last key of `location` was given to."""
    parts = iter(location[:-1])
    for part in parts:
        if isinstance(part, str) and part in model.model_fields:
            annotation = model.model_fields[part].annotation
            model = next(_models_in(annotation), model)
            if annotation is not model:
                next(parts, None)  # The field is a dict or a list, so skip the name or the index.
    return model


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
