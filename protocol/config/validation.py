"""Turns pydantic's list of problems into one message."""

from collections.abc import Callable, Iterable, Iterator
from difflib import get_close_matches
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

Location = tuple[str | int, ...]


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or all of them if none is near."""
    choices = list(choices)
    nearest = get_close_matches(word.lower(), choices, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(choices)}."


def describe_validation_error(
    error: ValidationError,
    model: type[BaseModel],
    place: Callable[[Location], str],
    under: Location = (),
) -> str:
    """The first problem, with its fix. `model` was given the part of a file at `under`."""
    # A misspelt key also makes the right one missing, and the misspelling is the cause.
    problem = min(error.errors(), key=lambda one: one["type"] != "extra_forbidden")
    location = tuple(part for part in problem["loc"] if part != "[key]")
    whole = (*under, *location)
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in whole)[1:]
    given = problem["input"]
    match problem["type"]:
        case "extra_forbidden":
            keys = [k for k in _owner(model, location).model_fields if k != "format_version"]
            cause = f"unknown key '{key}'. {suggestion(str(location[-1]), keys)}"
        case "missing":
            cause = f"'{key}' is missing. Add it"
        case "too_short" | "string_too_short":
            cause = f"'{key}' is empty. Fill it in"
        case "model_type" | "dict_type":
            cause = f"'{key}' must hold keys with values, as in {{key: value}}"
        case "value_error":
            cause = problem["msg"].removeprefix("Value error, ")
        case _:
            shown = f" is '{given}', but" if isinstance(given, str | int | float) else ""
            cause = f"'{key}'{shown} {problem['msg'].removeprefix('Input ')}"
    return f"{place(whole)}: {cause}{'' if cause.endswith(('.', '?')) else '.'}"


def _owner(model: type[BaseModel], location: Location) -> type[BaseModel]:
    """The model that the last key of `location` was given to."""
    parts = iter(location[:-1])
    for part in parts:
        if isinstance(part, str) and part in model.model_fields:
            annotation = model.model_fields[part].annotation
            model = next(_models_in(annotation), model)
            if annotation is not model:
                next(parts, None)  # A name or an index lies between.
    return model


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
