"""The `sponge study` commands, for a pilot's operator and auditors."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Exit, Option, confirm

from deploy import api
from deploy.cli import options
from deploy.cli.options import Engine, Json, MemberFolder, ModelOut, Ref, Study
from deploy.cli.printing import (
    print_exported,
    print_json,
    print_table,
    print_warnings,
    showing_progress,
)

if TYPE_CHECKING:
    from coordinator.withdrawal import Withdrawal
    from protocol.jobs.status import StudyStatus

app = options.command_group("Submit studies to a pilot's coordinator, and steer them.")

_OPTIONAL_NAME = "NAME is the study's name, which is needed only if there are several."
_WITHDRAW = f"{_OPTIONAL_NAME} CLINIC is the clinic that withdraws."
_ADMIT = f"{_OPTIONAL_NAME} REF is the checkpoint: its id, or a sequence such as es/en."
_JOB = "Skip only the job with this id, as `sponge study status` shows it."
_DRY_RUN = "Only list what the withdrawal would take with it."
_INHERITED = (
    "Also take out what the clinic taught the model that this study started from, which stops the "
    "study. It is implied for a clinic that has no other part in the study."
)
_YES = "Do not ask first. Away from a terminal, nothing is asked anyway."
_MOST_NAMES = 20
Name = Annotated[str, Argument(metavar="NAME", help="The study's name.")]


@app.command()
def submit(
    folder: MemberFolder,
    study: options.StudyFile,
    seed: options.StudySeed = None,
    threads: options.Threads = None,
) -> None:
    """Build a study's genesis on this machine, and start the study."""
    with showing_progress() as progress:
        operator = api.Operator(folder)
        study_status = operator.submit(study, seed=seed, threads=threads, progress=progress)
    _print_status(study_status)


@app.command()
def status(
    folder: MemberFolder,
    name: Annotated[str | None, Argument(metavar="[NAME]", help="Show only this study.")] = None,
    as_json: Json = False,
) -> None:
    """Show each study's progress, and what its open jobs wait for.

    This also works on a simulation's run folder.
    """
    studies = api.Operator(folder).status(name)
    if as_json:
        print_json([study.model_dump(mode="json") for study in studies])
        return
    for study in studies:
        _print_status(study)
    if not studies:
        print("No study has been submitted.")


@app.command()
def pause(folder: MemberFolder, name: Name) -> None:
    """Stop handing out a study's jobs. Jobs that have started can still finish."""
    _print_status(api.Operator(folder).pause(name))


@app.command()
def resume(folder: MemberFolder, name: Name) -> None:
    """Hand out the jobs of a paused study again."""
    _print_status(api.Operator(folder).resume(name))


@app.command()
def skip(
    folder: MemberFolder,
    name: Name,
    clinic: Annotated[str, Argument(metavar="CLINIC", help="The clinic to go on without.")],
    job: Annotated[str | None, Option(metavar="ID", help=_JOB)] = None,
) -> None:
    """Go on without a clinic's remaining jobs. This cannot be undone."""
    _print_status(api.Operator(folder).skip(name, clinic, job=job))


@app.command()
def withdraw(
    folder: MemberFolder,
    names: Annotated[list[str], Argument(metavar="[NAME] CLINIC", help=_WITHDRAW)],
    engine: Engine = "flower",
    inherited: Annotated[bool, Option("--inherited", help=_INHERITED)] = False,
    dry_run: Annotated[bool, Option("--dry-run", help=_DRY_RUN)] = False,
    yes: Annotated[bool, Option("--yes", help=_YES)] = False,
) -> None:
    """Take a clinic's notes out of a study. This cannot be undone.

    Every checkpoint that the clinic shaped stops being served, and the rest of the chain is trained
    again without it. On a simulation's run folder, that training happens at once. Later studies
    that started from those checkpoints stop. All this is listed first.
    """
    study, clinic = _study_and_subject(names)
    operator = api.Operator(folder)
    withdrawal = operator.preview_withdrawal(study, clinic, inherited=inherited)
    _print_withdrawal(withdrawal)
    if dry_run:
        print("Nothing was changed.")
        return
    asks = withdrawal.losses and not yes and sys.stdin.isatty() and sys.stdout.isatty()
    if asks and not confirm(f"Withdraw '{clinic}' for good?"):
        print("Nothing was changed.")
        raise Exit(1)
    with showing_progress() as progress:
        replanned = operator.withdraw(
            study, clinic, inherited=inherited, engine=engine, progress=progress
        )
    _print_status(replanned)
    print("Copies that were already pulled or exported cannot be called back.")


@app.command()
def admit(
    folder: MemberFolder,
    names: Annotated[list[str], Argument(metavar="[NAME] REF", help=_ADMIT)],
    engine: Engine = "flower",
) -> None:
    """Accept a checkpoint that the other clinics' scores held back.

    The chain is trained again from it. On a simulation's run folder, that happens at once.
    """
    study, ref = _study_and_subject(names)
    with showing_progress() as progress:
        replanned = api.Operator(folder).admit(study, ref, engine=engine, progress=progress)
    _print_status(replanned)


@app.command()
def enroll(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="The folder to keep your key in.")],
    token: options.Token,
) -> None:
    """Enrol as an operator or an auditor, to work from another machine."""
    api.Operator.enroll(folder, token)
    print(f"Enrolled. Try `sponge study status {folder}`.")


@app.command()
def export(folder: MemberFolder, ref: Ref, out: ModelOut, study: Study = None) -> None:
    """Download a checkpoint from the coordinator, and save it as a model."""
    print_exported(api.Operator(folder).export(ref, out, study=study), out)


@app.command()
def ledger(folder: MemberFolder, as_json: Json = False) -> None:
    """List the ledger's entries, and check their chain of hashes."""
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


def _print_withdrawal(withdrawal: "Withdrawal") -> None:
    if withdrawal.losses:
        print(f"Withdrawing '{withdrawal.clinic}' takes its scores and votes with it, and:")
    else:
        print(f"Clinic '{withdrawal.clinic}' has been withdrawn already.")
    for loss in withdrawal.losses:
        names, more = loss.checkpoints[:_MOST_NAMES], len(loss.checkpoints) - _MOST_NAMES
        lost = (", ".join(names) or "no checkpoint") + (f" and {more} more" if more > 0 else "")
        place = f" in {loss.folder}" if loss.folder else ""
        rest = f"Training jobs left afterwards: {loss.trainings}."
        if loss.stops:
            rest = "The clinic shaped this study's genesis, so it stops."
        print(f"- From '{loss.study}'{place}: {lost}. {rest}")
    print(flush=True)
    print_warnings(withdrawal.warnings)


def _print_status(study: "StudyStatus") -> None:
    done = f"{study.jobs_done} of {study.jobs_planned} jobs done"
    progress = "" if study.state == "stopped" else f", {done}, latest checkpoint {study.latest}"
    print(f"{study.name}: {study.state}{progress}")
    for fault in study.faults:
        print(f"Coordinator fault: {fault}")
    for change in study.changes:
        print(change)
    groups = {
        "Waiting for judges": study.unjudged,
        "Held for the operator": study.held,
        "Withdrawn": study.withdrawn,
    }
    for heading, names in groups.items():
        if names:
            print(f"{heading}: {', '.join(names)}")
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
