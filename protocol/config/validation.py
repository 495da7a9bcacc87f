"""Validates settings with pydantic, and turns its list of problems into one plain message."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from protocol.errors import RefusedError, suggestion

Model = TypeVar("Model", bound=BaseModel)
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
