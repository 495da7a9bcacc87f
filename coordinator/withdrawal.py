"""Shows what a withdrawal will take with it, and carries it to studies in other run folders.

Within one registry, `planning/inheritance.py` stops the later studies. Between run folders a
withdrawal travels both ways: `stop_later_runs` takes it to the runs that can be found just then,
and `follow_earlier_runs` looks for one whenever a later run is used.
"""

import logging
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from coordinator.links import linked_runs, local_runs, neighbours
from coordinator.mlflow_sync.targets import sync_mlflow
from coordinator.origins import Origins, origins_of
from coordinator.planning.history import History
from coordinator.planning.inheritance import with_stops, withdrawal_among
from coordinator.planning.lookup import find_study
from coordinator.registry.steering import arms_after
from coordinator.report.writer import write_report
from coordinator.run_folder import RunFolder
from protocol.errors import RefusedError, RunError
from protocol.rpc.sponge_v1_pb2 import Steering

_InheritingStudy = tuple[RunFolder, History, Origins]

_log = logging.getLogger("sponge")


@dataclass(frozen=True)
class AffectedStudy:
    """What a withdrawal takes from one study."""

    study: str
    checkpoints: tuple[str, ...]
    """The names of the checkpoints that it withdraws."""
    stops: bool
    """Whether the study descends from a withdrawn checkpoint, and so cannot go on."""
    trainings: int = 0
    """The training jobs that are left to do afterwards."""
    folder: Path | None = None
    """The study's run folder, if that is another one."""


@dataclass(frozen=True)
class Withdrawal:
    """All that a clinic's withdrawal takes with it. `losses` is empty for a repeated one."""

    clinic: str
    losses: list[AffectedStudy]
    warnings: list[str]
    """What the withdrawal leaves in place, or cannot see."""


def preview(histories: Collection[History], request: Steering, run: RunFolder | None) -> Withdrawal:
    """Work out a withdrawal from a registry's studies. `run` is its folder, if it is local."""
    before = {history.id: history for history in histories}
    after = with_stops(before | {arm.id: arm for arm in arms_after(histories, request)})
    losses = [_loss(before[s], after[s]) for s in before if before[s].plan != after[s].plan]
    warnings: list[str] = []
    if run:
        here = run.path.resolve()
        inheriting = list(_inheriting_studies(here))
        for later, history, cause in _later_studies(here, inheriting, after.values()):
            losses.append(_loss(history, history.stopped_because(cause), later.path))
        warnings += _unreached_studies(here, inheriting, after.values())
    if any(loss.checkpoints for loss in losses):
        warnings.append(
            "A study that started from one of these checkpoints at another coordinator, or in a "
            "run folder that cannot be found from here, is not stopped. Whoever runs it can stop "
            "it with `sponge study withdraw --inherited`."
        )
    study = after[find_study(histories, request.study).id]
    if request.clinic in study.genesis.contributors and not study.stopped:
        warnings.append(
            f"The genesis keeps what '{request.clinic}' taught an earlier study. To take that out "
            "too, which stops this study, give --inherited or withdraw it from the earlier study."
        )
    return Withdrawal(request.clinic, losses, warnings)


def stop_later_runs(run: RunFolder) -> None:
    """Stop each study in another folder that descends from a withdrawn checkpoint of `run`."""
    stopped, here = {}, run.path.resolve()
    inheriting = list(_inheriting_studies(here))
    for later, history, cause in list(_later_studies(here, inheriting, run.histories())):
        try:
            later.registry.stop(history.id, cause)
            stopped[later.path] = later
        except (OSError, RefusedError, RunError) as error:
            _log.warning("The study in %s could not be stopped. %s", later.path, error)
    for later in stopped.values():
        _publish_stops(later)


def follow_earlier_runs(run: RunFolder, about: Collection[History] | None = None) -> None:
    """Stop each study of `run` whose earlier study, in another folder, has had a withdrawal.

    Warns of what could not be checked for the studies `about`, by default all.
    """
    warnings, has_stopped = [], False
    for history in run.histories():
        if history.genesis.inherits and not history.stopped:
            origins = origins_of(run, history)
            if cause := origins.withdrawal:
                run.registry.stop(history.id, cause)
                has_stopped = True
            elif about is None or any(history.id == wanted.id for wanted in about):
                warnings += origins.warnings(history.study_file_name, run.path)
    if has_stopped:
        _publish_stops(run)
    for warning in dict.fromkeys(warnings):
        _log.warning(warning)


def _loss(before: History, after: History, folder: Path | None = None) -> AffectedStudy:
    lost = (m.name for s, m in before.checkpoints.items() if s not in after.checkpoints)
    left = (task for task in after.plan.tasks() if task not in after.finished)
    trainings = sum(task.kind == "train" for task in left)
    stops = after.stopped != before.stopped
    return AffectedStudy(before.name, tuple(lost), stops, trainings, folder)


def _later_studies(
    here: Path, inheriting: Iterable[_InheritingStudy], histories: Collection[History]
) -> Iterator[tuple[RunFolder, History, str]]:
    """Yield each `inheriting` study that must stop if the run `here` has `histories`, and why."""
    for later, history, origins in inheriting:
        # A checkpoint that is found only in another folder is of another run of the same study.
        from_here = [source.checkpoint.id for source, folder in origins.found if folder == here]
        if cause := withdrawal_among(histories, (*from_here, *origins.missing)):
            yield later, history, cause


def _unreached_studies(
    here: Path, inheriting: Iterable[_InheritingStudy], histories: Collection[History]
) -> Iterator[str]:
    """Warn of each later study that may hold what `histories` withdraw, and will not stop."""
    for later, history, origins in inheriting:
        for source, folder in origins.found if here not in origins.folders else ():
            if withdrawal_among(histories, [source.checkpoint.id]):
                yield (
                    f"The study '{history.name}' in {later.path} is not stopped: it descends from "
                    f"a copy of {source}, in {folder or later.path}. Withdraw the clinic there too."
                )
                break
    for path in linked_runs(here):
        if (path / "run.json").is_file() and not local_runs([path]):
            yield (
                f"The linked run {path} cannot be read, or keeps its ledger in PostgreSQL. If it "
                f"started from this run's model, `sponge study status {path}` stops that study."
            )


def _inheriting_studies(folder: Path) -> Iterator[_InheritingStudy]:
    """Yield each study in a related run that started from a model and has not stopped."""
    for later in _related_runs(folder):
        with suppress(OSError, RefusedError, RunError):  # An unreadable run cannot be used either.
            for history in later.histories():
                if history.genesis.inherits and not history.stopped:
                    yield later, history, origins_of(later, history)


def _related_runs(folder: Path) -> list[RunFolder]:
    """Return the runs beside a run folder, and those to which any chain of links leads."""
    paths = list(dict.fromkeys((folder, *(run.path for run in local_runs(neighbours(folder))))))
    for path in paths:
        with suppress(OSError):
            paths += [linked for linked in linked_runs(path) if linked not in paths]
    return local_runs(paths[1:])


def _publish_stops(run: RunFolder) -> None:
    """Write the stopped studies' reports again, and take their weights out of MLflow."""
    stopped = [history for history in run.histories() if history.stopped]
    try:
        for history in {history.study_file_name: history for history in stopped}.values():
            write_report(run, history)
        if (run.mlflow / "mlflow.db").exists():
            sync_mlflow(run, stopped)
    except (OSError, RefusedError, RunError) as error:
        _log.warning("The report or MLflow in %s does not show the stop yet. %s", run.path, error)
    if run.is_simulation and run.mlflow_server:  # A pilot's server syncs by itself.
        _log.warning("Run `sponge audit sync %s` to tell its MLflow server of the stop.", run.path)
