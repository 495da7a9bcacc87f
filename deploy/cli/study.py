"""`sponge study`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from deploy import api
from deploy.cli.options import REF_HELP, Engine, Json, ModelOut, Seed, Study, Threads, Token, group
from deploy.cli.printing import print_exported, print_json, print_table
from deploy.cli.progress import showing_progress

if TYPE_CHECKING:
    from protocol.jobs.status import StudyStatus

app = group("Submit and steer studies.")

Folder = Annotated[
    Path, Argument(metavar="RUN", help="The coordinator's folder, or one from `study enroll`.")
]
Name = Annotated[str, Argument(metavar="NAME", help="The study's name.")]


@app.command()
def submit(
    folder: Folder,
    study: Annotated[Path, Argument(metavar="STUDY", help="The study's YAML file.")],
    seed: Seed = None,
    threads: Threads = None,
) -> None:
    """Build a study's genesis here, and start the study."""
    with showing_progress() as progress:
        found = api.Operator(folder).submit(study, seed=seed, threads=threads, progress=progress)
    _print_status(found)


@app.command()
def status(
    folder: Folder,
    name: Annotated[str | None, Argument(metavar="[NAME]", help="By default, all.")] = None,
    as_json: Json = False,
) -> None:
    """Show who holds what, since when, and what is being waited for."""
    found = api.Operator(folder).status(name)
    if as_json:
        print_json([one.model_dump(mode="json") for one in found])
        return
    for one in found:
        _print_status(one)
    if not found:
        print("No study has been submitted.")


@app.command()
def pause(folder: Folder, name: Name) -> None:
    """Hand out no new job. Those that are taken can be finished."""
    _print_status(api.Operator(folder).pause(name))


@app.command()
def resume(folder: Folder, name: Name) -> None:
    """Go on with a paused study."""
    _print_status(api.Operator(folder).resume(name))


@app.command()
def skip(
    folder: Folder,
    name: Name,
    clinic: Annotated[str, Argument(metavar="CLINIC")],
    job: Annotated[str | None, Option(metavar="ID", help="Skip this job alone.")] = None,
) -> None:
    """Go on without a clinic. It cannot be undone."""
    _print_status(api.Operator(folder).skip(name, clinic, job=job))


@app.command()
def withdraw(
    folder: Folder,
    names: Annotated[
        list[str], Argument(metavar="[NAME] CLINIC", help="The study, if there are several.")
    ],
    engine: Engine = "flower",
) -> None:
    """Stop serving all that a clinic shaped, and train the rest again. It cannot be undone."""
    study, clinic = _study_and_subject(names)
    with showing_progress() as progress:
        found = api.Operator(folder).withdraw(study, clinic, engine=engine, progress=progress)
    _print_status(found)
    print("Copies that were already pulled or exported cannot be called back.")


@app.command()
def admit(
    folder: Folder,
    names: Annotated[
        list[str], Argument(metavar="[NAME] REF", help="The study, if there are several.")
    ],
    engine: Engine = "flower",
) -> None:
    """Overrule the judges of a held checkpoint, and train the chain again from it."""
    study, ref = _study_and_subject(names)
    with showing_progress() as progress:
        found = api.Operator(folder).admit(study, ref, engine=engine, progress=progress)
    _print_status(found)


@app.command()
def enroll(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="For your key.")], token: Token
) -> None:
    """Enrol as an operator or an auditor, to work from another machine."""
    api.Operator.enroll(folder, token)
    print(f"Enrolled. Try `sponge study status {folder}`.")


@app.command()
def export(
    folder: Folder,
    ref: Annotated[str, Argument(metavar="REF", help=REF_HELP)],
    out: ModelOut,
    study: Study = None,
) -> None:
    """Fetch a checkpoint as a model."""
    print_exported(api.Operator(folder).export(ref, out, study=study), out)


@app.command()
def ledger(folder: Folder, as_json: Json = False) -> None:
    """Fetch the ledger, and check its chain."""
    entries = api.Operator(folder).ledger()
    if as_json:
        print_json([entry.model_dump(mode="json") for entry in entries])
        return
    rows = [
        (e.position, f"{e.time:%F %T}", e.study[:12], e.event, e.clinic or "", e.checkpoint[:12])
        for e in entries
    ]
    print_table([("entry", "time (UTC)", "study", "event", "clinic", "checkpoint"), *rows], left=6)


def _study_and_subject(names: list[str]) -> tuple[str | None, str]:
    if len(names) > 2:
        raise BadParameter("give one or two names, and quote any that has a space.")
    return names[0] if len(names) == 2 else None, names[-1]


def _print_status(study: "StudyStatus") -> None:
    done = f"{study.jobs_done} of {study.jobs_planned} jobs done"
    print(f"{study.name}: {study.state}, {done}, latest checkpoint {study.latest}")
    for change in study.changes:
        print(change)
    groups = {
        "Waiting for judges": study.unjudged,
        "Held for the operator": study.held,
        "Withdrawn": study.withdrawn,
    }
    for what, names in groups.items():
        if names:
            print(f"{what}: {', '.join(names)}")
    rows = [
        (
            job.job[:12],
            job.clinic,
            f"{job.kind} {job.checkpoint}",
            f"{job.phase} {job.percent}%" if job.phase in ("pulling", "working") else job.phase,
            f"{job.since:%F %T}",
            job.waiting_for,
        )
        for job in study.jobs
    ]
    if rows:
        print_table([("job", "clinic", "to", "phase", "since (UTC)", "waiting for"), *rows], left=6)
    print()
