"""The `sponge node` commands, which a hospital runs on the machine that holds its notes."""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Exit, Option

from deploy import api
from deploy.cli import options
from deploy.cli.options import REF_HELP, Backbone, Json, ModelOut, Node, Study, Token, command_group
from deploy.cli.printing import as_a_service, print_exported, print_json, print_table

if TYPE_CHECKING:
    from clinic_node.pilot.review import Review, WaitingResults

app = command_group("Run a hospital's node, and decide what leaves it.")

_JOBS = "The ids of jobs, as `sponge node review` shows them. The start of an id is enough."
_DATA = "The file or folder of the hospital's notes."
_ENROLL_DATA = f"{_DATA} With --study, it writes the node's settings as `sponge node init` does."
_STUDIES = "The name of a study to take part in. Repeat it for more, or give '*' for any study."
_ROLE = "The node's role: train, or evaluate to only score checkpoints."
_RELEASE = "How results leave: manual, after your approval, or automatic, without it."
_THREADS = "The most CPU threads that a job may use. By default 4."
_EPOCHS = "The most epochs that a job may ask for. By default 20."
_PROXY = "The proxy for reaching the coordinator, or none. By default, the one in HTTPS_PROXY."
_BY = "The approver's name, which goes into the coordinator's ledger. By default, your login name."
_RECORD_REF = "List only this checkpoint, which the node trained. By default, all of them."
_RELEASE_ALL = (
    "Release every undecided result that `sponge node review` has shown you. If it has shown you "
    "none, show them instead."
)
_REJECT_ALL = "Reject every result that awaits a decision."
_JSON_HINT = "`sponge node review --json` gives each result whole, as it would be sent."

Jobs = Annotated[list[str] | None, Argument(metavar="[JOB]...", help=_JOBS)]


@app.command()
@options.with_note_options
def init(
    folder: Node,
    data: Annotated[Path, Option(metavar="NOTES", help=_DATA)],
    study: Annotated[list[str], Option(metavar="NAME", help=_STUDIES)],
    role: Annotated[str, Option(help=_ROLE)] = "train",
    release: Annotated[str, Option(help=_RELEASE)] = "manual",
    max_threads: Annotated[int | None, Option(help=_THREADS)] = None,
    max_epochs: Annotated[int | None, Option(help=_EPOCHS)] = None,
    backbone: Backbone = None,
    proxy: Annotated[str | None, Option(metavar="URL", help=_PROXY)] = None,
    **reading: Any,
) -> None:
    """Write the node's settings to NODE/node.yaml."""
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
    data: Annotated[Path | None, Option(metavar="NOTES", help=_ENROLL_DATA)] = None,
    study: Annotated[list[str] | None, Option(metavar="NAME", help=_STUDIES)] = None,
    backbone: Backbone = None,
) -> None:
    """Join a pilot: make a private key here, and exchange the token for a certificate."""
    if data or study or backbone:
        if not (data and study):
            raise BadParameter("give both --data and --study, or neither.")
        api.ClinicNode.init(folder, data=data, studies=study, backbone=backbone)
    enrolment = api.ClinicNode(folder).enroll(token)
    print(f"Enrolled as '{enrolment.clinic}' at {enrolment.coordinator}")
    print(f"Its authority's fingerprint is {enrolment.fingerprint}")
    print(f"This node's own fingerprint, for auditors, is {enrolment.signing_key}")


@app.command()
def fingerprint(folder: Node) -> None:
    """Print the fingerprint of the key that this node signs with."""
    print(api.ClinicNode(folder).fingerprint)


@app.command()
def check(folder: Node, as_json: Json = False) -> None:
    """Test everything that the node needs to work. A failure gives exit status 1."""
    findings = api.ClinicNode(folder).check()
    if as_json:
        print_json([finding._asdict() for finding in findings])
    else:
        from clinic_node.pilot.checks import Notice

        marks = [
            "warning" if isinstance(f, Notice) else "ok" if f.passed else "FAILED" for f in findings
        ]
        print_table(
            [(mark, f.check, f.detail) for mark, f in zip(marks, findings, strict=True)], left=3
        )
    if not all(finding.passed for finding in findings):
        raise Exit(1)


@app.command()
def run(folder: Node) -> None:
    """Do the coordinator's jobs until stopped. Logs are JSON lines on standard error."""
    with as_a_service():
        api.ClinicNode(folder).run()


@app.command()
def review(folder: Node, as_json: Json = False) -> None:
    """Show the results that have not left yet, with all that each would send."""
    _waiting_results(folder).show(partial(_print_reviews, folder=folder, as_json=as_json))


@app.command()
def release(
    folder: Node,
    jobs: Jobs = None,
    all_jobs: Annotated[bool, Option("--all", help=_RELEASE_ALL)] = False,
    by: Annotated[str | None, Option(metavar="NAME", help=_BY)] = None,
) -> None:
    """Approve results that `sponge node review` has shown, so that the running node sends them."""
    _require_jobs_or_all(jobs, all_jobs)
    waiting = _waiting_results(folder)
    released = (
        (waiting.release(job, by) for job in jobs)
        if jobs
        else waiting.release_all(by, partial(_print_reviews, folder=folder))
    )
    for result in released:
        print(f"Released: {result.title}")


@app.command()
def reject(
    folder: Node,
    jobs: Jobs = None,
    all_jobs: Annotated[bool, Option("--all", help=_REJECT_ALL)] = False,
) -> None:
    """Keep results at the node. You can still release them later."""
    _require_jobs_or_all(jobs, all_jobs)
    waiting = _waiting_results(folder)
    for job in jobs or waiting.undecided():
        print(f"Rejected: {waiting.reject(job).title}")


@app.command()
def log(folder: Node, as_json: Json = False) -> None:
    """List everything that has left the node."""
    entries = api.ClinicNode(folder).log()
    if as_json:
        print_json(entries)
        return
    details = ("title", "obstacle", "cause", "to", "released_by")
    rows = [
        (e["time"], e["event"], e.get("job", "")[:12], "; ".join(e[k] for k in details if k in e))
        for e in entries
    ]
    print_table([("time", "event", "job", ""), *rows], left=4)


@app.command()
def record(
    folder: Node,
    ref: Annotated[str | None, Argument(metavar="[REF]", help=_RECORD_REF)] = None,
    note: Annotated[str | None, Option(metavar="ID", help="List only this note.")] = None,
    patient: Annotated[str | None, Option(metavar="ID", help="List only this patient.")] = None,
    as_json: Json = False,
) -> None:
    """List which notes went into which checkpoint. The list has note ids: keep it private."""
    uses = api.ClinicNode(folder).record(ref, note=note, patient=patient)
    if as_json:
        print_json([vars(use) for use in uses])
        return
    rows = [("checkpoint", "sequence", "trained", "sent", "note", "patient", "status")]
    for use in uses:
        about = (use.checkpoint[:12], use.sequence, use.trained, "yes" if use.sent else "no")
        ids = (use.id, use.patient_id or "") if use.recorded else ("(unknown)", "(unknown)")
        rows.append((*about, *ids, use.status or ""))
    print_table(rows, left=7)


@app.command()
def export(
    folder: Node,
    out: ModelOut,
    ref: Annotated[str, Argument(metavar="[REF]", help=REF_HELP)] = "latest",
    study: Study = None,
) -> None:
    """Download a checkpoint, and save it as a model for `sponge predict`."""
    print_exported(api.ClinicNode(folder).export(out, study=study, ref=ref), out)


def _require_jobs_or_all(jobs: list[str] | None, all_jobs: bool) -> None:
    if bool(jobs) == all_jobs:
        raise BadParameter("name the jobs, or give --all.")


def _waiting_results(folder: Path) -> "WaitingResults":
    from clinic_node.pilot.folder import NodeFolder
    from clinic_node.pilot.review import WaitingResults

    return WaitingResults(NodeFolder(folder))


def _print_reviews(waiting: Sequence["Review"], folder: Path, as_json: bool = False) -> None:
    from clinic_node.pilot.review_text import review_json, review_lines

    if as_json:
        print_json([review_json(result) for result in waiting])
    else:
        for result in waiting:
            print(*review_lines(result, folder), "", sep="\n")
        print(_JSON_HINT if waiting else "Nothing waits.")
    # A result counts as shown only if its text could be written.
    sys.stdout.flush()
