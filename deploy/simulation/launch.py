"""Runs the jobs that are left in a run folder, with a simulated node for each clinic."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from clinic_node.pilot.folder import NodeFolder, set_up_simulated_node
from clinic_node.settings import NodeSettings
from coordinator.identity.local_operator import LOCAL_OPERATOR
from coordinator.mlflow_sync.targets import syncing_in_background
from coordinator.registry.steering import steer
from coordinator.report.writer import write_report
from coordinator.run_folder import RunFolder
from coordinator.withdrawal import follow_earlier_runs, stop_later_runs
from deploy.errors import BAD_INPUT, FAILED_RUN
from deploy.simulation.engines.flower_engine import run_on_flower
from deploy.simulation.engines.grpc_engine import run_on_grpc
from deploy.simulation.engines.placement import Placement
from deploy.simulation.engines.processes import Fleet
from protocol.errors import RefusedError
from protocol.jobs.status import JOBS_TASK, Progress
from protocol.rpc.sponge_v1_pb2 import Steering

ENGINES = {"flower": run_on_flower, "grpc": run_on_grpc}


def require_engine(engine: str) -> None:
    """Raise `RefusedError` unless an engine has this name."""
    if engine not in ENGINES:
        raise RefusedError(f"There is no engine '{engine}'. Choose from: {', '.join(ENGINES)}.")


def node_folder(run: RunFolder, clinic: str) -> Path:
    """Return the folder of a clinic's simulated node."""
    return run.path.absolute() / "nodes" / clinic


def set_up_nodes(run: RunFolder, nodes: Sequence[NodeSettings]) -> None:
    """Make the nodes' folders, which are as private as the notes that their caches encode."""
    (run.path / "nodes").mkdir(mode=0o700, exist_ok=True)
    (run.path / "nodes").chmod(0o700)
    for node in nodes:
        set_up_simulated_node(node)


def run_to_end(
    run: RunFolder,
    engine: str,
    progress: Progress,
    keep_messages: bool = False,
    placement: Placement | None = None,
) -> None:
    """Run every job that is left, and write the report. The caller holds the run's lock."""
    for history in run.histories():
        run.registry.judge_and_average(history.id)
    with syncing_in_background(run) as request_sync:

        def follow(task: str, done: int, total: int) -> None:
            progress(task, done, total)
            if task == JOBS_TASK:
                request_sync()

        try:
            if not run.complete:
                ENGINES[engine](_fleet(run, keep_messages, placement or Placement()), follow)
        except (*BAD_INPUT, *FAILED_RUN):
            # What was finished is worth showing, but the failure is what the user must see.
            with suppress(OSError, *BAD_INPUT, *FAILED_RUN):
                _write_outputs(run)
            raise
        _write_outputs(run)


def _fleet(run: RunFolder, keep_messages: bool, placement: Placement) -> Fleet:
    from sponge_core.backbone.hardware import gpu_count

    threads = run.history().submission.threads
    authority = run.registry.authority().signer.public
    nodes = []
    for clinic in dict.fromkeys(name for arm in run.histories() for name in arm.plan.clinics):
        folder = NodeFolder(node_folder(run, clinic))
        if not folder.settings_file.exists():
            raise RefusedError(
                f"{folder.settings_file} is missing, so the rest cannot be trained yet. Run "
                f"`sponge simulate STUDY --out {run.path}` to go on."
            )
        nodes.append(folder.node(clinic, threads, authority).settings)
    return Fleet(
        run=run.path.absolute(),
        nodes=tuple(nodes),
        workers=placement.local_workers(threads, len(nodes), gpu_count()),
        placement=placement,
        gpus=gpu_count(),
        messages=run.path.absolute() / "messages" if keep_messages else None,
    )


def _write_outputs(run: RunFolder) -> None:
    """Write the report, and give each node the last receipt, which no later message carries."""
    if receipt := run.registry.state().receipt:
        for clinic in {name for arm in run.histories() for name in arm.submission.clinics}:
            if (folder := node_folder(run, clinic)).is_dir():
                NodeFolder(folder).state.receipts.append(receipt, receipt.signature.key)
    write_report(run, run.history())


def steer_simulation(run: RunFolder, steering: Steering, engine: str, progress: Progress) -> None:
    """Record a withdrawal or an admission in a simulation, and run the jobs that it adds."""
    require_engine(engine)
    run.history(steering.study)  # Refuses an unknown study before the folder is locked.
    with run.locked():
        follow_earlier_runs(run, about=())
        steer(run.registry, LOCAL_OPERATOR, steering)
        if steering.action == "withdraw":
            stop_later_runs(run)
        run_to_end(run, engine, progress)
