"""`simulate`: check everything that can be checked, build the genesis, and run the fleet."""

import logging
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from coordinator.identity.local_operator import LOCAL_OPERATOR
from coordinator.registry.lineage import Checkpoint
from coordinator.report.gains import Gain, gains
from coordinator.run_folder import RunFolder
from coordinator.settings import checked_server
from deploy.simulation.engines.placement import Placement, require_answer
from deploy.simulation.launch import require_engine, run_to_end, set_up_nodes
from deploy.simulation.preparation import PreparedSimulation
from protocol.signing.release import Release
from sponge_core.progress import Progress, silent


@dataclass(frozen=True)
class Outcome:
    """Of a finished study."""

    folder: Path
    report: Path
    latest: Checkpoint
    gains: list[Gain]


def outcome_of(run: RunFolder) -> Outcome:
    history = run.history()
    return Outcome(
        run.path, run.report, Checkpoint.of(history.latest), gains(history, run.histories())
    )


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
    rehearsal = PreparedSimulation.checked(Path(study), run := RunFolder(Path(out)), seed, threads)

    from deploy.simulation.disk import require_space
    from sponge_core.backbone.hardware import gpu_count

    if not ray_address:
        placement.gpu_for_each(gpu_count())
    for history in rehearsal.begun().values():
        run.registry.require_sound_files(history)
    require_space(rehearsal)
    rehearsal.warn()
    with run.running():
        submit_all(rehearsal, progress)
        if mlflow:
            run.name_mlflow_server(mlflow)
        set_up_nodes(run, rehearsal.nodes)
        run_to_end(run, engine, progress, keep_messages, placement)
    for history in run.histories():
        for change in history.changes:
            _log.warning("%s%s", f"{history.name}: " * bool(history.submission.arm), change)
    return outcome_of(run)


def submit_all(rehearsal: PreparedSimulation, progress: Progress) -> None:
    """The arms that the folder lacks. The caller holds its lock."""
    registry, begun = rehearsal.run.registry, rehearsal.begun()
    for draft in rehearsal.drafts:
        if draft.submission.study.name not in begun:
            genesis, files = draft.genesis(progress)
            with registry.staging(files) as staged:
                signer = registry.authority().signer
                release = Release.of_study(draft.submission, genesis, signer, LOCAL_OPERATOR)
                registry.submit(draft.submission, genesis, staged, release)
