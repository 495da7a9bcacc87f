"""Decorators that give a command a flag for each field of `ReadOptions`."""

from collections.abc import Callable, Sequence
from dataclasses import Field, fields
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from sponge_core.data.read_options import PATH_OPTIONS, ReadOptions
from sponge_core.tables.rows import Dialect

Command = Callable[..., None]

# An option that is not listed takes one string.
_TYPES: dict[str, Any] = {"columns": list[str], "diagnoses": list[Path], "split_seed": int}
_TYPES |= {"quotes": bool, **dict.fromkeys(PATH_OPTIONS, Path)}
_FLAGS = {"columns": "--column", "quotes": " /--no-quotes"}


def with_note_options(command: Command) -> Command:
    """Add every reading option to a command that reads notes."""
    return _with_options(command, fields(ReadOptions))


def with_term_options(command: Command) -> Command:
    """Add the reading options that apply to any table to a command that reads terms."""
    names = {"columns", *(option.name for option in fields(Dialect))}
    return _with_options(command, [f for f in fields(ReadOptions) if f.name in names])


def _with_options(command: Command, options: Sequence[Field[Any]]) -> Command:
    """Replace the command's `**reading` with flags, and pass it those that the user gave."""

    @wraps(command)
    def run(**arguments: Any) -> None:
        arguments["columns"] = _parse_columns(arguments["columns"] or ())
        for option in options:
            if arguments[option.name] in (None, [], {}):
                del arguments[option.name]
        command(**arguments)

    *parameters, _reading = signature(command).parameters.values()
    parameters += map(_parameter, options)
    run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _parameter(option: Field[Any]) -> Parameter:
    flag = _FLAGS.get(option.name, f"--{option.name.replace('_', '-')}")
    annotation = Annotated[_TYPES.get(option.name, str) | None, Option(flag, **option.metadata)]  # type: ignore[valid-type]
    return Parameter(option.name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _parse_columns(pairs: Sequence[str]) -> dict[str, list[str]]:
    columns: dict[str, list[str]] = {}
    for pair in pairs:
        key, _, header = pair.partition("=")
        if not header:
            raise BadParameter("write each --column as KEY=HEADER, such as text=Report.")
        columns.setdefault(key.strip(), []).append(header.strip())
    return columns
