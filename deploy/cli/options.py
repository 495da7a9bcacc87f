"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Run = Annotated[Path, typer.Argument(metavar="RUN", help="A coordinator's folder.")]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A folder from `sponge export`.")]
Notes = Annotated[
    Path, typer.Argument(metavar="NOTES", help="A table, a folder of texts, or - for stdin.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Backbone = Annotated[
    str | None, typer.Option(metavar="FOLDER", help="Load the backbone from here, not the hub.")
]
ModelOut = Annotated[Path, typer.Option(metavar="MODEL", help="A new folder.")]
Study = Annotated[
    str | None, typer.Option(metavar="NAME", help="Which study, if there are several.")
]
Seed = Annotated[int | None, typer.Option(help="Instead of the study's own.")]
Threads = Annotated[int | None, typer.Option(help="For each job. [default: the cores, up to 4]")]
Token = Annotated[
    str, typer.Argument(metavar="TOKEN", help="A file with the token, the token, or - for stdin.")
]

Node = Annotated[Path, typer.Argument(metavar="NODE", help="The node's folder.")]
Mlflow = Annotated[
    str | None, typer.Option(metavar="URL", help="A tracking server, instead of RUN/mlflow.")
]
Engine = Annotated[str, typer.Option(help="What carries a simulation's jobs: flower or grpc.")]

REF_HELP = "An id or its start, genesis, latest, or a sequence such as es/en/it."


def group(description: str) -> typer.Typer:
    # Typer's own error pages print local variables, which may hold a note.
    return typer.Typer(
        help=description,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
