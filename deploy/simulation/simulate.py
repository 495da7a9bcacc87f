"""`simulate`: check everything that can be checked, build the genesis, and run the fleet."""

import logging
from os import PathLike
from pathlib import Path

from clinic_node.node import Node, Readiness
from clinic_node.settings import NodeSettings
from coordinator.registry.history import History
from coordinator.run_folder import RunFolder
from coordinator.settings import checked_server
from deploy.errors import BAD_INPUT
from deploy.pilot.coordinator import LOCAL_OPERATOR
from deploy.runs import Outcome, outcome_of
from deploy.simulation.fleet import thread_count
from deploy.simulation.launch import node_folder, require_engine, run_to_end, set_up_nodes
from deploy.study_file import StudyFile
from protocol.release import Release
from protocol.study import Privacy
from sponge_core.errors import InputError
from sponge_core.progress import Progress, silent

_log = logging.getLogger("sponge")


def simulate(
    study: str | PathLike[str],
    out: str | PathLike[str],
    *,
    engine: str = "flower",
    seed: int | None = None,
    threads: int | None = None,
    keep_messages: bool = False,
    mlflow: str | None = None,
    progress: Progress = silent,
) -> Outcome:
    """Run the study file `study` in the folder `out`, or resume it there."""
    require_engine(engine)
    if mlflow is not None:
        checked_server(mlflow)
    file, run = StudyFile.read(Path(study), seed), RunFolder(Path(out))
    earlier = run.earlier_history()
    threads = earlier.submission.threads if earlier and threads is None else thread_count(threads)
    # A clinic that has withdrawn may have taken its notes away.
    gone = earlier.plan.withdrawn if earlier else frozenset()
    clinics = [clinic for clinic in file.study.clinics if clinic not in gone]
    nodes = [_node_settings(file, clinic, run, threads) for clinic in clinics]
    readiness = [_checked(node, file, earlier) for node in nodes]

    # Torch takes seconds to load, and the commonest mistakes have been found without it.
    from deploy.simulation.disk import require_space
    from deploy.submission import Draft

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
    with run.running():
        if begun := run.earlier_history():
            run.require_same_study(begun.submission, draft.submission)
        else:
            genesis, files = draft.genesis(progress)
            with run.registry.staging(files) as staged:
                signer = run.registry.authority().signer
                release = Release.of_study(draft.submission, genesis, signer, LOCAL_OPERATOR)
                run.registry.submit(draft.submission, genesis, staged, release)
        if mlflow:
            run.name_mlflow_server(mlflow)
        set_up_nodes(run, [node.model_copy(update=backbone) for node in nodes])
        run_to_end(run, engine, progress, keep_messages)
    for change in run.history().changes:
        _log.warning("%s", change)
    return outcome_of(run)


def _node_settings(file: StudyFile, clinic: str, run: RunFolder, threads: int) -> NodeSettings:
    return NodeSettings(
        clinic=clinic,
        role=file.study.clinics[clinic].role,
        data=file.data_of(clinic).absolute(),
        reading=file.reading_of(clinic),
        folder=node_folder(run, clinic),
        privacy=file.study.clinics[clinic].privacy or Privacy(),
        threads=threads,
    )


def _checked(node: NodeSettings, file: StudyFile, earlier: History | None) -> Readiness:
    try:
        return Node(node).check(file.labels, earlier.submission.digest if earlier else None)
    except BAD_INPUT as error:
        raise InputError(f"Clinic '{node.clinic}': {error}") from None
