"""`simulate`: check everything that can be checked, build the genesis, and run the fleet."""

import logging
from contextlib import suppress
from os import PathLike
from pathlib import Path

from clinic_node.node import Node, Readiness
from clinic_node.settings import NodeSettings
from coordinator.outputs import mirroring, write_report
from coordinator.registry.history import History
from coordinator.run_folder import RunFolder
from deploy.errors import BAD_INPUT, FAILED_RUN
from deploy.runs import Outcome, outcome_of
from deploy.simulation.fleet import Fleet, thread_count, worker_count
from deploy.simulation.flower_engine import run_on_flower
from deploy.simulation.grpc_engine import run_on_grpc
from deploy.study_file import StudyFile
from protocol.errors import RefusedError
from protocol.exchange import JOBS_TASK
from sponge_core.errors import InputError
from sponge_core.progress import Progress, silent

ENGINES = {"flower": run_on_flower, "grpc": run_on_grpc}

_log = logging.getLogger("sponge")


def simulate(
    study: str | PathLike[str],
    out: str | PathLike[str],
    *,
    engine: str = "flower",
    seed: int | None = None,
    threads: int | None = None,
    keep_messages: bool = False,
    progress: Progress = silent,
) -> Outcome:
    """Run the study file `study` in the folder `out`, or resume it there."""
    if engine not in ENGINES:
        raise RefusedError(f"There is no engine '{engine}'. Choose from: {', '.join(ENGINES)}.")
    file, run = StudyFile.read(Path(study), seed), RunFolder(Path(out))
    earlier = run.earlier_history()
    threads = earlier.submission.threads if earlier and threads is None else thread_count(threads)
    nodes = [_node_settings(file, clinic, run, threads) for clinic in file.study.clinics]
    readiness = [_checked(node, file, earlier) for node in nodes]

    # Torch takes seconds to load, and the commonest mistakes have been found without it.
    from deploy.simulation.disk import require_space
    from deploy.submission import Draft
    from sponge_core.model.hardware import gpu_count

    draft = Draft.of(file, threads)
    if earlier:
        run.require_same_study(earlier.submission, draft.submission)
        run.registry.require_sound_files(earlier)
    if not (earlier and earlier.complete):
        require_space(draft, readiness, run.path, len(earlier.checkpoints) if earlier else 0)
    for warning in file.warnings:
        _log.warning(warning)
    for node, ready in zip(nodes, readiness, strict=True):
        for warning in ready.warnings:
            _log.warning("Clinic '%s': %s", node.clinic, warning)

    backbone = {"backbone": str(draft.recipe.backbone.files.folder.absolute())}
    fleet = Fleet(
        run=run.path.absolute(),
        nodes=tuple(node.model_copy(update=backbone) for node in nodes),
        workers=worker_count(threads, len(nodes), gpu_count()),
        gpus=gpu_count(),
        messages=run.path.absolute() / "messages" if keep_messages else None,
    )
    with run.running():
        if begun := run.earlier_history():
            run.require_same_study(begun.submission, draft.submission)
        else:
            genesis, files = draft.genesis(progress)
            with run.registry.staging(files) as staged:
                run.registry.submit(draft.submission, genesis, staged)
        (run.path / "nodes").mkdir(mode=0o700, exist_ok=True)
        (run.path / "nodes").chmod(0o700)
        _run(run, fleet, engine, progress)
    return outcome_of(run)


def _node_settings(file: StudyFile, clinic: str, run: RunFolder, threads: int) -> NodeSettings:
    return NodeSettings(
        clinic=clinic,
        role=file.study.clinics[clinic].role,
        data=file.data_of(clinic).absolute(),
        folder=run.path.absolute() / "nodes" / clinic,
        threads=threads,
    )


def _checked(node: NodeSettings, file: StudyFile, earlier: History | None) -> Readiness:
    try:
        return Node(node).check(file.labels, earlier.submission.digest if earlier else None)
    except BAD_INPUT as error:
        raise InputError(f"Clinic '{node.clinic}': {error}") from None


def _run(run: RunFolder, fleet: Fleet, engine: str, progress: Progress) -> None:
    with mirroring(run) as mirror:

        def follow(task: str, done: int, total: int) -> None:
            progress(task, done, total)
            if task == JOBS_TASK:
                mirror()

        try:
            if not run.history().complete:
                ENGINES[engine](fleet, follow)
        except (*BAD_INPUT, *FAILED_RUN):
            # What was finished is worth showing, but the failure is what the user must see.
            with suppress(OSError, *BAD_INPUT, *FAILED_RUN):
                write_report(run, run.history())
            raise
        write_report(run, run.history())
