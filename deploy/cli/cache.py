"""The `sponge cache` commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from deploy import api
from deploy.cli.groups import CommandGroup

app = CommandGroup("Free the disk space of files that can be computed again.")

_FOLDER = (
    "A node's folder or a simulation's run folder, whose encoded notes are deleted. Without it, "
    "your own cache of genesis models and encoded public titles is deleted."
)


@app.command()
def clear(
    folder: Annotated[Path | None, Argument(metavar="[NODE|RUN]", help=_FOLDER)] = None,
) -> None:
    """Delete cached encodings. No result changes, but the next job takes longer."""
    print(f"Freed {api.clear_cache(folder) / 1e6:,.1f} MB.")
