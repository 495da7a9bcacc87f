"""What several commands share: their groups, arguments and options."""

from collections.abc import Callable, Sequence
from dataclasses import Field, fields
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer.core
from typer import Argument, BadParameter, Option

from sponge_core.data.read_options import PATH_OPTIONS, ReadOptions
from sponge_core.tables.rows import Dialect

# If Rich is installed, Typer 0.20 escapes "[required]" and "[default: ...]" for it with a
# backslash, even in plain help, where nothing takes the backslash out again.
typer.core.HAS_RICH = False


def command_group(description: str) -> typer.Typer:
    """Return an empty group of commands."""
    return typer.Typer(
        help=description,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        # Typer's own error pages print local variables, which may hold a note.
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


REF_HELP = (
    "A checkpoint's id or the start of it, genesis, a sequence of clinics such as es/en/it, or "
    "latest: the furthest accepted checkpoint of the study's own schedule."
)
_RUN = "The run folder of a simulation, or the folder of a pilot's coordinator."
_MEMBER = "The coordinator's folder, or a folder that `sponge study enroll` made."
_NOTES = "The notes: a table such as CSV, Excel or JSON Lines, a folder of texts, or - for stdin."
_TOKEN = "The token from `sponge coordinator invite`, a file that holds it, or - for stdin."
_BACKBONE = "Load the backbone from this folder, instead of the model hub."
_STUDY = "The name of the study or arm, if there are several."
_THREADS = "CPU threads for each job. By default, the number of cores, up to 4."
_MLFLOW = "The MLflow tracking server to copy the lineage to, instead of RUN/mlflow."
_ENGINE = (
    "What carries a simulation's jobs: flower, or grpc, which runs a pilot's service with a "
    "process for each clinic. Both give the same weights."
)

Run = Annotated[Path, Argument(metavar="RUN", help=_RUN)]
MemberFolder = Annotated[Path, Argument(metavar="RUN", help=_MEMBER)]
Node = Annotated[Path, Argument(metavar="NODE", help="The node's folder.")]
Notes = Annotated[Path, Argument(metavar="NOTES", help=_NOTES)]
StudyFile = Annotated[Path, Argument(metavar="STUDY", help="The study's YAML file.")]
Ref = Annotated[str, Argument(metavar="REF", help=REF_HELP)]
Token = Annotated[str, Argument(metavar="TOKEN", help=_TOKEN)]

Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Backbone = Annotated[str | None, Option(metavar="FOLDER", help=_BACKBONE)]
ModelOut = Annotated[Path, Option(metavar="MODEL", help="The new folder to write the model to.")]
ZipOut = Annotated[Path, Option(metavar="FILE", help="The zip archive to write.")]
RowsOut = Annotated[
    Path, Option(metavar="FILE", help="The .csv or .jsonl file to write, or - for CSV on stdout.")
]
Study = Annotated[str | None, Option(metavar="NAME", help=_STUDY)]
StudySeed = Annotated[int | None, Option(help="Use this seed instead of the study file's.")]
Seed = Annotated[int, Option(metavar="N", help="The seed of every random draw.")]
Threads = Annotated[int | None, Option(help=_THREADS)]
Mlflow = Annotated[str | None, Option(metavar="URL", help=_MLFLOW)]
Engine = Annotated[str, Option(help=_ENGINE)]

Command = Callable[..., None]

# A reading option that is not listed takes one string.
_TYPES: dict[str, Any] = {"columns": list[str], "diagnoses": list[Path], "split_seed": int}
_TYPES |= {"quotes": bool, **dict.fromkeys(PATH_OPTIONS, Path)}
_FLAGS = {"columns": "--column", "quotes": "--no-quotes"}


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
        # The flag is --no-quotes, so giving it turns the option off.
        arguments["quotes"] = False if arguments["quotes"] else None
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
