"""The `sponge coordinator` commands, which are run on the coordinator's own machine."""

import signal
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from deploy import api
from deploy.cli.options import Json, Mlflow, ZipOut, command_group
from deploy.cli.printing import as_a_service, print_json, print_table

app = command_group("Run a pilot's coordinator, and decide who may call it.")

_NAME = "The member's name. A node's name is the name of its clinic in study files."
_DATABASE = "Keep the registry in this empty PostgreSQL database, instead of SQLite."
_ADDRESS = "The name and port by which nodes and other members will reach the coordinator."
_LISTEN = "The network address to listen on. 0.0.0.0 lets other machines connect."
_OTHER_NAME = "Another host name by which members may reach this machine. Repeat it for more."
_METRICS = "Serve Prometheus metrics on this port."
_ROLE = "A node does a clinic's jobs, an operator submits and steers studies, an auditor reads."
_TOKEN_OUT = "Write the token to this file, readable only by you, instead of printing it."

Run = Annotated[Path, Argument(metavar="RUN", help="The coordinator's folder.")]
Name = Annotated[str, Argument(metavar="NAME", help=_NAME)]
Database = Annotated[str | None, Option(metavar="URL", help=_DATABASE)]


@app.command()
def init(
    run: Run,
    address: Annotated[str, Option(metavar="HOST:PORT", help=_ADDRESS)] = "localhost:8443",
    listen: Annotated[str, Option(metavar="HOST", help=_LISTEN)] = "127.0.0.1",
    other_name: Annotated[list[str] | None, Option(metavar="HOST", help=_OTHER_NAME)] = None,
    database: Database = None,
    mlflow: Mlflow = None,
) -> None:
    """Make a coordinator and its certificate authority in a new folder."""
    coordinator = api.Coordinator.init(
        run,
        address=address,
        other_names=other_name or (),
        listen=listen,
        database=database,
        mlflow=mlflow,
    )
    print(f"Made a coordinator in {run}. Its authority's fingerprint is {coordinator.fingerprint}")


@app.command()
def serve(
    run: Run, metrics_port: Annotated[int | None, Option(min=0, max=65535, help=_METRICS)] = None
) -> None:
    """Serve the pilot's members until stopped. Logs are JSON lines on standard error."""
    from coordinator.server.server import share_one_heap

    share_one_heap()
    with as_a_service(), api.Coordinator(run).serve(metrics_port=metrics_port):
        while True:
            signal.pause()


@app.command()
def invite(
    run: Run,
    name: Name,
    role: Annotated[Literal["node", "operator", "auditor"], Option(help=_ROLE)] = "node",
    hours: Annotated[float, Option(help="The number of hours until the token expires.")] = 72,
    out: Annotated[Path | None, Option(metavar="FILE", help=_TOKEN_OUT)] = None,
) -> None:
    """Print a token with which one member can enrol, once."""
    from protocol.files import path_to_replace, write_atomically
    from protocol.rpc.credentials import is_token_file

    to_file = out and out != Path("-") and path_to_replace(out, "an earlier token", is_token_file)
    token = api.Coordinator(run).invite(name, role=role, hours=hours)
    if to_file:
        write_atomically(to_file, f"{token}\n".encode(), private=True)
        print(f"Wrote a token for '{name}' to {out}")
    else:
        print(token)
    print("Pass it on as you would a password.", file=sys.stderr)


@app.command()
def revoke(run: Run, name: Name) -> None:
    """Refuse a member's calls from now on."""
    api.Coordinator(run).revoke(name)
    print(f"Revoked '{name}'. A study that needs it waits until it is skipped or enrols again.")


@app.command()
def members(run: Run, as_json: Json = False) -> None:
    """List the members who are invited, enrolled or revoked, and any marks on them."""
    listed = api.Coordinator(run).members()
    rows = [asdict(member) | {"expires": member.expires.isoformat()} for member in listed]
    if as_json:
        print_json(rows)
        return
    header = ("name", "role", "state", "expires", "fingerprint")
    print_table([header, *([row[key] or "" for key in header] for row in rows)], left=len(header))
    for member in listed:
        for mark in member.marks:
            print(f"'{member.name}' is marked {mark}.")


@app.command()
def health(run: Run) -> None:
    """Check that the coordinator is serving, can write, and has all its files undamaged.

    The exit status is 0 if so. Otherwise each fault is named.
    """
    api.Coordinator(run).health()
    print("serving")


@app.command()
def backup(run: Run, out: ZipOut) -> None:
    """Copy the registry, settings and keys to an archive. The coordinator may be serving."""
    api.Coordinator(run).backup(out)
    print(f"Wrote {out}. It holds the authority's key: keep it as safe as {run}.")


@app.command()
def restore(
    archive: Annotated[Path, Argument(metavar="FILE", help="An archive that `backup` wrote.")],
    out: Annotated[Path, Option(metavar="RUN", help="The new folder to restore into.")],
    database: Database = None,
) -> None:
    """Check a backup, and make a coordinator's folder from it."""
    api.Coordinator.restore(archive, out, database=database)
    print(f"Restored {out}. Repeat any revocation, withdrawal, skip or invitation made since.")
