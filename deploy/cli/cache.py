"""`sponge cache`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from deploy import api
from deploy.cli.options import group

app = group("Free the disk space of what can be made again.")


@app.command()
def clear(
    folder: Annotated[
        Path | None,
        Argument(metavar="[NODE|RUN]", help="By default, your cache of geneses and public titles."),
    ] = None,
) -> None:
    """Delete cached encodings. No result changes, and the next job takes longer."""
    print(f"Freed {api.clear_cache(folder) / 1e6:,.1f} MB.")
