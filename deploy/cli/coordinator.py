"""`sponge coordinator`."""

import signal
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from deploy import api
from deploy.cli.options import Json, Mlflow, Run, group
from deploy.cli.printing import print_json, print_table
from deploy.cli.services import as_a_service

app = group("Run a pilot's coordinator, and decide who may call it.")

Name = Annotated[str, Argument(metavar="NAME", help="For a node, its clinic's name in studies.")]
Database = Annotated[
    str | None, Option(metavar="URL", help="An empty PostgreSQL database, instead of SQLite.")
]


class Role(StrEnum):
    node = "node"
    operator = "operator"
    auditor = "auditor"


@app.command()
def init(
    run: Run,
    address: Annotated[
        str, Option(metavar="HOST:PORT", help="What members will dial.")
    ] = "localhost:8443",
    listen: Annotated[
        str, Option(metavar="HOST", help="0.0.0.0 lets other machines in.")
    ] = "127.0.0.1",
    other_name: Annotated[
        list[str] | None, Option(metavar="HOST", help="Another name of this machine.")
    ] = None,
    database: Database = None,
    mlflow: Mlflow = None,
) -> None:
    """Make a coordinator and its certificate authority."""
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
    run: Run,
    metrics_port: Annotated[
        int | None, Option(min=0, max=65535, help="Serve Prometheus metrics here.")
    ] = None,
) -> None:
    """Serve until stopped. Logs are JSON lines on standard error."""
    from coordinator.server.memory import share_one_heap

    share_one_heap()
    with as_a_service(), api.Coordinator(run).serve(metrics_port=metrics_port):
        while True:
            signal.pause()


@app.command()
def invite(
    run: Run,
    name: Name,
    role: Role = Role.node,
    hours: Annotated[float, Option(help="Until the token expires.")] = 72,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write it here, with mode 600.")
    ] = None,
) -> None:
    """Print a token that enrols one member, once."""
    from protocol.files import write_atomically

    token = api.Coordinator(run).invite(name, role=role.value, hours=hours)
    if out:
        write_atomically(out, f"{token}\n".encode(), private=True)
        print(f"Wrote a token for '{name}' to {out}")
    else:
        print(token)
    print("Pass it on as you would a password.", file=sys.stderr)


@app.command()
def revoke(run: Run, name: Name) -> None:
    """Shut a member out, from its next call."""
    api.Coordinator(run).revoke(name)
    print(f"Revoked '{name}'. A study that needs it waits until it is skipped or enrols again.")


@app.command()
def members(run: Run, as_json: Json = False) -> None:
    """List who is invited, enrolled or revoked."""
    header = ("name", "role", "state", "expires", "fingerprint")
    listed = api.Coordinator(run).members()
    rows = [
        (one.name, one.role, one.state, one.expires.isoformat(), one.fingerprint) for one in listed
    ]
    if as_json:
        print_json([dict(zip(header, row, strict=True)) for row in rows])
    else:
        print_table([header, *([cell or "" for cell in row] for row in rows)], left=len(header))


@app.command()
def health(run: Run) -> None:
    """End with status 0 if the coordinator is serving."""
    api.Coordinator(run).health()
    print("serving")


@app.command()
def backup(run: Run, out: Annotated[Path, Option(metavar="FILE", help="A zip archive.")]) -> None:
    """Copy the registry, settings and keys, even while serving."""
    api.Coordinator(run).backup(out)
    print(f"Wrote {out}. It holds the authority's key: keep it as safe as {run}.")


@app.command()
def restore(
    archive: Annotated[Path, Argument(metavar="FILE", help="From `backup`.")],
    out: Annotated[Path, Option(metavar="RUN", help="A new folder.")],
    database: Database = None,
) -> None:
    """Check a backup, and make a coordinator's folder from it."""
    api.Coordinator.restore(archive, out, database=database)
    print(f"Restored {out}. Repeat any revocation, withdrawal, skip or invitation made since.")
