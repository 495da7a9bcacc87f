"""`sponge node`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Exit, Option

from deploy import api
from deploy.cli.options import REF_HELP, Backbone, Json, ModelOut, Node, Study, Token, group
from deploy.cli.printing import print_exported, print_json, print_table
from deploy.cli.reading import reading_notes
from deploy.cli.review import print_review, review_json
from deploy.cli.services import as_a_service

app = group("Run a hospital's node, and decide what leaves it.")

Jobs = Annotated[
    list[str] | None, Argument(metavar="[JOB]...", help="Ids from `review`, or their starts.")
]
Every = Annotated[bool, Option("--all", help="Every result that awaits a decision.")]

_DATA = "The file or folder of notes."
_STUDIES = "A study to take part in. Repeat it, or give '*' for any."


@app.command()
@reading_notes
def init(
    folder: Node,
    data: Annotated[Path, Option(metavar="NOTES", help=_DATA)],
    study: Annotated[list[str], Option(metavar="NAME", help=_STUDIES)],
    role: Annotated[str, Option(help="train, or evaluate to only score checkpoints.")] = "train",
    release: Annotated[str, Option(help="manual, or automatic to need no approval.")] = "manual",
    max_threads: Annotated[int | None, Option(help="[default: 4]")] = None,
    max_epochs: Annotated[int | None, Option(help="[default: 20]")] = None,
    backbone: Backbone = None,
    proxy: Annotated[str | None, Option(metavar="URL", help="Instead of HTTPS_PROXY.")] = None,
    **reading: Any,
) -> None:
    """Write the node's settings."""
    api.ClinicNode.init(
        folder,
        data=data,
        studies=study,
        role=role,
        release=release,
        max_threads=max_threads,
        max_epochs=max_epochs,
        backbone=backbone,
        proxy=proxy,
        **reading,
    )
    print(f"Wrote {folder / 'node.yaml'}")


@app.command()
def enroll(
    folder: Node,
    token: Token,
    data: Annotated[Path | None, Option(metavar="NOTES", help=f"{_DATA} Saves `init`.")] = None,
    study: Annotated[list[str] | None, Option(metavar="NAME", help=_STUDIES)] = None,
    backbone: Backbone = None,
) -> None:
    """Make a key here, and trade a token for its certificate."""
    if data or study or backbone:
        if not (data and study):
            raise BadParameter("give both --data and --study, or neither.")
        api.ClinicNode.init(folder, data=data, studies=study, backbone=backbone)
    done = api.ClinicNode(folder).enroll(token)
    print(f"Enrolled as '{done.clinic}' at {done.coordinator}")
    print(f"Its authority's fingerprint is {done.fingerprint}")
    print(f"This node's own fingerprint, for auditors, is {done.signing_key}")


@app.command()
def fingerprint(folder: Node) -> None:
    """Print the fingerprint of the key that this node signs with."""
    print(api.ClinicNode(folder).fingerprint)


@app.command()
def check(folder: Node, as_json: Json = False) -> None:
    """Test all that the node needs. Ends with status 1 if anything fails."""
    findings = api.ClinicNode(folder).check()
    if as_json:
        print_json([finding._asdict() for finding in findings])
    else:
        print_table([("ok" if f.passed else "FAILED", f.check, f.detail) for f in findings], left=3)
    if not all(finding.passed for finding in findings):
        raise Exit(1)


@app.command()
def run(folder: Node) -> None:
    """Do jobs until stopped. Logs are JSON lines on standard error."""
    with as_a_service():
        api.ClinicNode(folder).run()


@app.command()
def review(folder: Node, as_json: Json = False) -> None:
    """Show exactly what would leave."""
    waiting = api.ClinicNode(folder).review()
    if as_json:
        print_json([review_json(one) for one in waiting])
        return
    for one in waiting:
        print_review(one, folder)
    print("--json gives each result whole, as it would be sent." if waiting else "Nothing waits.")


@app.command()
def release(
    folder: Node,
    jobs: Jobs = None,
    every: Every = False,
    by: Annotated[
        str | None,
        Option(metavar="NAME", help="Who approves, for the ledger. [default: your login name]"),
    ] = None,
) -> None:
    """Let results leave."""
    node = api.ClinicNode(folder)
    for job in _chosen(node, jobs, every):
        print(f"Released: {node.release(job, by=by).title}")


@app.command()
def reject(folder: Node, jobs: Jobs = None, every: Every = False) -> None:
    """Keep results here. `release` can still change that."""
    node = api.ClinicNode(folder)
    for job in _chosen(node, jobs, every):
        print(f"Rejected: {node.reject(job).title}")


@app.command()
def log(folder: Node, as_json: Json = False) -> None:
    """List all that has left."""
    entries = api.ClinicNode(folder).log()
    if as_json:
        print_json(entries)
        return
    details = ("title", "obstacle", "to", "released_by")
    rows = [
        (e["time"], e["event"], e.get("job", "")[:12], "; ".join(e[k] for k in details if k in e))
        for e in entries
    ]
    print_table([("time", "event", "job", ""), *rows], left=4)


@app.command()
def record(
    folder: Node,
    ref: Annotated[str | None, Argument(metavar="[REF]", help="By default, all.")] = None,
    note: Annotated[str | None, Option(metavar="ID", help="Only this note.")] = None,
    patient: Annotated[str | None, Option(metavar="ID", help="Only this patient.")] = None,
    as_json: Json = False,
) -> None:
    """List which notes went into which checkpoint. It holds their ids: keep it in the hospital."""
    every = api.ClinicNode(folder).record(ref)
    uses = [use for use in every if note in (None, use.id) and patient in (None, use.patient_id)]
    if as_json:
        print_json([vars(use) for use in uses])
        return
    rows = [
        (
            u.checkpoint[:12],
            u.sequence,
            u.trained,
            "yes" if u.sent else "no",
            u.id,
            u.patient_id or "",
        )
        for u in uses
    ]
    print_table([("checkpoint", "sequence", "trained", "sent", "note", "patient"), *rows], left=6)


@app.command()
def export(
    folder: Node,
    out: ModelOut,
    ref: Annotated[str, Argument(metavar="[REF]", help=REF_HELP)] = "latest",
    study: Study = None,
) -> None:
    """Fetch a study's model, for `sponge predict`."""
    print_exported(api.ClinicNode(folder).export(out, study=study, ref=ref), out)


def _chosen(node: "api.ClinicNode", jobs: list[str] | None, every: bool) -> list[str]:
    if bool(jobs) == every:
        raise BadParameter("name the jobs, or give --all.")
    return jobs or [one.job for one in node.review() if one.verdict is None]
