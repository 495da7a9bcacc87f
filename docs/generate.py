"""Writes the manual's lists of commands and settings from the code.

Run `python -m docs.generate` after you change a command's help or a setting's docstring.
"""

import ast
import dataclasses
import inspect
import json
from collections.abc import Collection, Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import typer
from pydantic import BaseModel

from clinic_node.settings import HospitalSettings
from coordinator.settings import CoordinatorSettings
from deploy.cli.main import app
from protocol.study.clinic import Clinic, DataSettings, Privacy
from protocol.study.schedule import Comparison, Schedule
from protocol.study.study import Absence, Evaluations, GenesisSources, Judging, Study
from sponge_core.data.read_options import ReadOptions
from sponge_core.model.settings import ModelSettings

REFERENCE = Path(__file__).with_name("reference")
_NOTICE = "<!-- Written by `python -m docs.generate`. Edit the code, not this page. -->"
_READING_FLAGS = {"column", *(field.name for field in dataclasses.fields(ReadOptions))}

_COMMANDS_INTRO = """# Commands

Results go to standard output, and progress and warnings to standard error. The exit status is 0
for success, 1 for a failed check or run, and 2 for bad input.

`RUN` is a [run folder](formats.md#run-folders), `NODE` a node's folder, `MODEL` an exported model,
and `NOTES` a [file of notes](notes.md). `REF` names a checkpoint: its id or the start of it,
`genesis`, a sequence such as `es/en/it`, or `latest`, the furthest accepted checkpoint of the
study's own schedule. `sponge COMMAND --help` describes each argument.
"""
_SETTINGS_INTRO = """# Settings

Settings files are YAML. An unknown or repeated key is an error, paths are relative to the file, and
a length of time has a unit: `s`, `m`, `h` or `d`. Defaults are in parentheses.
"""


def pages() -> dict[Path, str]:
    """Return the text of each generated page, by its path."""
    lines = {"commands.md": _commands_page(), "settings.md": _settings_page()}
    return {REFERENCE / name: "\n".join([_NOTICE, "", *page, ""]) for name, page in lines.items()}


def _commands_page() -> Iterator[str]:
    commands = dict(_commands(typer.main.get_command(app), "sponge"))
    descriptions = [
        line for command in commands.values() for line in map(_option_line, _options(command))
    ]
    shared = [line for line in dict.fromkeys(descriptions) if descriptions.count(line) > 1]
    yield from (_COMMANDS_INTRO, "These options mean the same in several commands:", "", *shared)
    for name, command in commands.items():
        arguments = [p.metavar for p in command.params if p.param_type_name == "argument"]
        lines = {_option_usage(option): _option_line(option) for option in _options(command)}
        usage = " ".join(filter(None, [name, *arguments]))
        also = [f"`{flag}`" for flag, line in lines.items() if line in shared]
        if any(parameter.name in _READING_FLAGS for parameter in command.params):
            also.append("[reading options](settings.md#reading-options)")
        summary = " ".join(command.help.split()) + (f" Takes {', '.join(also)}." if also else "")
        yield from ("", f"## `{usage}`", "", summary)
        if particular := [line for line in lines.values() if line not in shared]:
            yield from ("", *particular)


def _commands(command: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Yield every command below `command` with its full name."""
    for word, child in getattr(command, "commands", {}).items():
        yield from _commands(child, f"{name} {word}")
    if not hasattr(command, "commands"):
        yield name, command


def _options(command: Any) -> list[Any]:
    """Return a command's options, except the reading options, which the settings page lists."""
    options = (p for p in command.params if p.param_type_name == "option")
    return [option for option in options if option.name not in _READING_FLAGS]


def _option_usage(option: Any) -> str:
    return " ".join(filter(None, [option.opts[0], option.metavar]))


def _option_line(option: Any) -> str:
    usage = _option_usage(option)
    default = "" if option.default is None or option.is_flag else f" [default: {option.default}]"
    return f"- `{usage}`: {option.help}{' Required.' if option.required else default}"


def _settings_page() -> Iterator[str]:
    reading = set(DataSettings.model_fields)
    yield _SETTINGS_INTRO
    yield from _section(
        "Study file", "The [researcher's guide](../guides/researcher.md) has examples."
    )
    yield from _fields(Study)
    yield from _fields(GenesisSources, "genesis.")
    yield from _fields(Schedule, "schedule.")
    yield from _fields(Comparison, "compare[].", skip=Schedule.model_fields)
    yield from _fields(Evaluations, "evaluations.")
    yield from _fields(Judging, "judging.")
    yield from _fields(Absence, "absent.")
    yield from _fields(Clinic, "clinics.NAME.", skip=reading)
    yield ""
    yield from _section(
        "Reading options",
        "These say how a [file of notes](notes.md) is read. Each is a key of a study's clinic and "
        "of `node.yaml`, a command-line option such as `--own-codes`, and a keyword in Python.",
    )
    yield from (f"- `{f.name}`: {f.metadata['help']}" for f in dataclasses.fields(ReadOptions))
    yield ""
    yield from _section(
        "Model settings", "These go under `model` in a study file. Most studies need only these:"
    )
    grouped = {name for group in ModelSettings.GROUPS.values() for name in group.model_fields}
    yield from _fields(ModelSettings, skip=grouped)
    yield "\nThe rest are in groups, as in `model: {training: {head_lr: 0.01}}`. Each also works"
    yield "without its group. [The model](model.md) explains the terms."
    for key, group in ModelSettings.GROUPS.items():
        yield from ("", f"### `{key}`", "", *_fields(group))
    yield ""
    yield from _section(
        "Node settings", "These are the keys of `node.yaml`, with the reading options."
    )
    yield from _fields(HospitalSettings, skip={*reading, "simulated", "pool"})
    yield from _fields(Privacy, "privacy.")
    yield ""
    yield from _section(
        "Coordinator settings", "The server reads `coordinator.yaml` when it starts."
    )
    yield from _fields(CoordinatorSettings)


def _section(title: str, introduction: str) -> tuple[str, ...]:
    return f"## {title}", "", introduction, ""


def _fields(model: type[BaseModel], prefix: str = "", skip: Collection[str] = ()) -> Iterator[str]:
    """Yield a line for each field of a settings class: its key, default, meaning and choices."""
    defaults = model.model_construct().model_dump(mode="json", warnings=False)
    for name, field in model.model_fields.items():
        if name in skip or name == "format_version":
            continue
        meaning = " ".join((field.description or _attribute_docstrings(model)[name]).split())
        choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
        if not all(str(choice) in meaning for choice in choices):
            meaning += f" One of {', '.join(f'`{choice}`' for choice in choices)}."
        default = defaults.get(name)
        is_plain = default not in (None, []) and "{" not in json.dumps(default)
        shown = json.dumps(default).replace('"', "")
        yield f"- `{prefix}{name}`{f' (`{shown}`)' if is_plain else ''}: {meaning}"


@cache
def _attribute_docstrings(model: type[BaseModel]) -> dict[str, str]:
    """Return the string that follows each field in the source of a class and of its bases."""
    docstrings = {}
    for base in reversed(model.__mro__[: model.__mro__.index(BaseModel)]):
        body = ast.parse(inspect.getsource(base)).body[0].body
        for field, following in pairwise(body):
            if isinstance(field, ast.AnnAssign) and isinstance(following, ast.Expr):
                docstrings[ast.unparse(field.target)] = ast.literal_eval(following.value)
    return docstrings


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
