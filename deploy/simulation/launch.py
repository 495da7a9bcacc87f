"""Running what is left of the study in a run folder, with a node for each of its clinics."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from clinic_node.pilot.folder import NodeFolder
from clinic_node.pilot.settings import HospitalSettings
from clinic_node.settings import NodeSettings
from coordinator.identity.local_operator import LOCAL_OPERATOR
from coordinator.mlflow_sync.targets import syncing_in_background
from coordinator.registry.steering import steer
from coordinator.report.writer import write_report
from coordinator.run_folder import RunFolder
from deploy.errors import BAD_INPUT, FAILED_RUN
from deploy.simulation.engines.fleet import Fleet, worker_count
from deploy.simulation.engines.flower_engine import run_on_flower
from deploy.simulation.engines.grpc_engine import run_on_grpc
from deploy.simulation.engines.placement import Placement
from protocol.config.yaml_file import write_settings
from protocol.errors import RefusedError
from protocol.jobs.assignments import ANY_STUDY
from protocol.jobs.offer import JOBS_TASK, Progress
from protocol.rpc.address import NO_PROXY
from protocol.rpc.sponge_v1_pb2 import Steering

ENGINES = {"flower": run_on_flower, "grpc": run_on_grpc}


def require_engine(engine: str) -> None:
    if engine not in ENGINES:
        raise RefusedError(f"There is no engine '{engine}'. Choose from: {', '.join(ENGINES)}.")


def node_folder(run: RunFolder, clinic: str) -> Path:
    return run.path.absolute() / "nodes" / clinic


def set_up_nodes(run: RunFolder, nodes: Sequence[NodeSettings]) -> None:
    """Each gets the folder that a hospital's node would have, so its commands work there too."""
    (run.path / "nodes").mkdir(mode=0o700, exist_ok=True)
    (run.path / "nodes").chmod(0o700)
    for node in nodes:
        folder = NodeFolder(node.folder)
        folder.state.prepare()
        settings = HospitalSettings(
            data=str(node.data),
            studies=(ANY_STUDY,),
            role=node.role,
            release="automatic",
            max_threads=node.threads,
            max_epochs=sys.maxsize,
            max_cache_gb=node.max_cache_gb,
            backbone=str(node.backbone),
            proxy=NO_PROXY,
            privacy=node.privacy,
            simulated=True,
            pool=tuple(member.clinic for member in node.pool) or None,
            **node.reading.model_dump(),
        )
        write_settings(folder.settings_file, settings)


def run_to_end(
    run: RunFolder,
    engine: str,
    progress: Progress,
    keep_messages: bool = False,
    placement: Placement | None = None,
) -> None:
    """The caller holds the folder's lock, and has set up the nodes."""
    for history in run.histories():
        run.registry.judge(history.id)
    with syncing_in_background(run) as mirror:

        def follow(task: str, done: int, total: int) -> None:
            progress(task, done, total)
            if task == JOBS_TASK:
                mirror()

        try:
            if not run.complete:
                ENGINES[engine](_fleet(run, keep_messages, placement or Placement()), follow)
        except (*BAD_INPUT, *FAILED_RUN):
            # What was finished is worth showing, but the failure is what the user must see.
            with suppress(OSError, *BAD_INPUT, *FAILED_RUN):
                _close(run)
            raise
        _close(run)


def _fleet(run: RunFolder, keep_messages: bool, placement: Placement) -> Fleet:
    from sponge_core.backbone.hardware import gpu_count

    history, nodes = run.history(), []
    threads, authority = history.submission.threads, run.registry.authority().signer.public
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
        workers=worker_count(threads, len(nodes), gpu_count(), placement),
        placement=placement,
        gpus=gpu_count(),
        messages=run.path.absolute() / "messages" if keep_messages else None,
    )


def _close(run: RunFolder) -> None:
    """No message follows the last job, so here each node is handed its last receipt."""
    history = run.history()
    if receipt := run.registry.state().receipt:
        for clinic in {name for arm in run.histories() for name in arm.submission.clinics}:
            if (folder := node_folder(run, clinic)).is_dir():
                NodeFolder(folder).state.receipts.keep(receipt, receipt.signature.key)
    write_report(run, history)


def steer_simulation(run: RunFolder, asked: Steering, engine: str, progress: Progress) -> None:
    require_engine(engine)
    run.history(asked.study)
    with run.running():
        steer(run.registry, LOCAL_OPERATOR, asked)
        run_to_end(run, engine, progress)
