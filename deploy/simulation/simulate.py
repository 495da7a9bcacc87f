"""`simulate` and `demo`: check a study, build its genesis, and run its fleet to the end."""

import logging
import tempfile
from dataclasses import dataclass
from pathlib import Path

from coordinator.identity.local_operator import LOCAL_OPERATOR
from coordinator.links import link_both_ways
from coordinator.registry.lineage import Checkpoint
from coordinator.report.gains import Gain, gains
from coordinator.run_folder import RunFolder
from coordinator.settings import check_mlflow_url
from coordinator.withdrawal import follow_earlier_runs
from deploy.simulation.engines.placement import Placement
from deploy.simulation.forecast import require_space
from deploy.simulation.launch import require_engine, run_to_end, set_up_nodes
from deploy.simulation.preparation import PreparedSimulation
from deploy.simulation.scored_notes import check_scored_notes
from protocol.files import StrPath
from protocol.signing.signatures import Release
from sponge_core.data.synthetic import synthesize
from sponge_core.progress import Progress, silent


@dataclass(frozen=True)
class Outcome:
    """The result of a simulation.

    `folder` is the run folder, `report` the path of its report, `latest` the furthest accepted
    checkpoint, and `gains` each clinic's test scores alone and with the fleet.
    """

    folder: Path
    report: Path
    latest: Checkpoint
    gains: list[Gain]


def simulate(
    study: StrPath,
    out: StrPath,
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
    """Run the study file `study` in the run folder `out`, or resume it there.

    Everything is checked before anything is written. `engine` is `flower` or `grpc`, which give the
    same weights. `seed` replaces the file's seeds, and `threads` is for each job. `keep_messages`
    copies every message to the folder `messages`. `mlflow` is a tracking server's address.
    `ray_address` is the head of a Ray cluster, and `gpu_share` each clinic's share of one GPU.
    """
    require_engine(engine)
    placement = Placement.of(engine, ray_address, gpu_share)
    if mlflow is not None:
        check_mlflow_url(mlflow)
    run = RunFolder(Path(out))
    if run.is_simulation:
        follow_earlier_runs(run, about=())
    simulation = PreparedSimulation.prepare(Path(study), run, seed, threads)
    if not ray_address:
        from sponge_core.backbone.hardware import gpu_count

        placement.gpu_share_with(gpu_count())  # Refuses a share of a GPU that is not there.
    for history in simulation.submitted_arms().values():
        run.registry.require_sound_files(history)
    require_space(simulation)
    simulation.warn()
    with run.locked():
        link_both_ways(run.path, simulation.earlier_runs)
        _submit_new_arms(simulation, progress)
        if mlflow:
            run.save_mlflow_server(mlflow)
        set_up_nodes(run, simulation.nodes)
        run_to_end(run, engine, progress, keep_messages, placement)
        scoring_warnings = check_scored_notes(run, simulation.nodes)
    follow_earlier_runs(run, about=())
    arms, first = run.histories(), run.history()
    first.require_not_stopped()
    for arm in arms:
        prefix = f"{arm.name}: " if arm.submission.arm else ""
        for change in arm.changes:
            logging.getLogger("sponge").warning("%s%s", prefix, change)
    for warning in scoring_warnings:
        logging.getLogger("sponge").warning(warning)
    return Outcome(run.path, run.report, Checkpoint.of(first.latest), gains(first, arms))


def demo(
    out: StrPath = "runs/demo",
    *,
    backbone: str | None = None,
    progress: Progress = silent,
) -> Outcome:
    """Simulate four synthetic clinics in the run folder `out`. No data is needed.

    `backbone` is a folder to load the backbone from, instead of the model hub.
    """
    with tempfile.TemporaryDirectory(prefix="sponge-demo-") as folder:
        return simulate(synthesize(folder, backbone=backbone), out, progress=progress)


def _submit_new_arms(simulation: PreparedSimulation, progress: Progress) -> None:
    """Build and register the genesis of each arm that is new. The caller holds the run's lock."""
    registry, begun = simulation.run.registry, simulation.submitted_arms()
    for arm in simulation.arms:
        if arm.name not in begun:
            genesis, files = arm.genesis(progress)
            with registry.staging(files) as staged:
                signer = registry.authority().signer
                release = Release.of_study(arm.submission, genesis, signer, LOCAL_OPERATOR)
                registry.submit(arm.submission, genesis, staged, release)
