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
from deploy.simulation.cluster import Placement, require_answer
from deploy.simulation.fleet import thread_count
from deploy.simulation.launch import node_folder, require_engine, run_to_end, set_up_nodes
from deploy.study_file import StudyFile
from protocol.release import Release
from protocol.study import CACHE_GB, Privacy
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
    ray_address: str | None = None,
    gpu_share: float | None = None,
    progress: Progress = silent,
) -> Outcome:
    """Run the study file `study` in the folder `out`, or resume it there."""
    require_engine(engine)
    placement = Placement.of(engine, ray_address, gpu_share)
    if ray_address:
        require_answer(ray_address)
    if mlflow is not None:
        checked_server(mlflow)
    run = RunFolder(Path(out))
    earlier = run.earlier_history()
    file = StudyFile.read(Path(study), seed, earlier.submission if earlier else None)
    threads = earlier.submission.threads if earlier and threads is None else thread_count(threads)
    # A clinic that has withdrawn may have taken its notes away.
    gone = earlier.plan.withdrawn if earlier else frozenset()
    clinics = [clinic for clinic in file.study.clinics if clinic not in gone]
    nodes = [_node_settings(file, clinic, run, threads) for clinic in clinics]
    readiness = [_checked(node, file, earlier) for node in nodes]

    # Torch takes seconds to load, and the commonest mistakes have been found without it.
    from deploy.simulation.disk import require_space
    from deploy.submission import Draft
    from sponge_core.model.hardware import gpu_count

    if not ray_address:
        placement.gpu_for_each(gpu_count())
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
        run_to_end(run, engine, progress, keep_messages, placement)
    for change in run.history().changes:
        _log.warning("%s", change)
    return outcome_of(run)


def _node_settings(file: StudyFile, clinic: str, run: RunFolder, threads: int) -> NodeSettings:
    cap = file.study.clinics[clinic].max_cache_gb
    return NodeSettings(
        clinic=clinic,
        role=file.study.clinics[clinic].role,
        data=file.data_of(clinic).absolute(),
        reading=file.reading_of(clinic),
        folder=node_folder(run, clinic),
        privacy=file.study.clinics[clinic].privacy or Privacy(),
        threads=threads,
        max_cache_gb=CACHE_GB if cap is None else cap,
    )


def _checked(node: NodeSettings, file: StudyFile, earlier: History | None) -> Readiness:
    try:
        return Node(node).check(file.labels, earlier.submission.digest if earlier else None)
    except BAD_INPUT as error:
        raise InputError(f"Clinic '{node.clinic}': {error}") from None
