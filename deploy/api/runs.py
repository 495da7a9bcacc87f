"""What can be done with a run folder: `lineage`, `export`, `report` and `ui`."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from coordinator.mlflow_sync.targets import sync_mlflow
from coordinator.planning.history import History
from coordinator.planning.lookup import arms_of, find_checkpoint
from coordinator.registry.lineage import Checkpoint
from coordinator.report.writer import write_report
from coordinator.run_folder import RunFolder
from protocol.checkpoints.manifest import Manifest


def lineage(
    run: str | PathLike[str], ref: str | None = None, *, study: str | None = None
) -> list[Checkpoint]:
    """Every checkpoint, or `ref` and its ancestors. Parents come before their children."""
    folder = RunFolder(Path(run))
    arms = arms_of(folder.histories(), folder.history(study))
    if ref is None:
        return [_checkpoint(arm, one) for arm in arms for one in arm.every_checkpoint.values()]
    arm, manifest = find_checkpoint(arms, arms[0].name, ref, withdrawn_too=True)
    return [_checkpoint(arm, one) for one in arm.ancestry(manifest)]


def _checkpoint(arm: History, manifest: Manifest) -> Checkpoint:
    return Checkpoint.of(
        manifest, arm.status_of(manifest), arm.name if arm.submission.arm else None
    )


def export(
    run: str | PathLike[str], ref: str, out: str | PathLike[str], *, study: str | None = None
) -> Checkpoint:
    """Write the checkpoint `ref` to the new folder `out`, which works without the run."""
    from clinic_node.checkpoints import model_files
    from deploy.export.provenance import as_read_at_clinics, origin_files, warn_of_doubts

    folder = RunFolder(Path(run))
    history, manifest = find_checkpoint(folder.histories(), folder.history(study).name, ref)
    model = model_files(manifest, folder.registry.files.get)
    origin = origin_files(manifest, history.chain(manifest), folder.registry.state().authority)
    model = as_read_at_clinics(model, history.best_heads(manifest), history.calibrations(manifest))
    model.save(Path(out), origin)
    warn_of_doubts(manifest, history.status_of(manifest))
    return _checkpoint(history, manifest)


def report(run: str | PathLike[str], *, study: str | None = None) -> Path:
    """Write `report.html` and `results.json` again: of one study, or of each."""
    folder = RunFolder(Path(run))
    histories = ([] if study else folder.histories()) or [folder.history(study)]
    return [write_report(folder, one) for one in {h.family: h for h in histories}.values()][-1]


@contextmanager
def ui(run: str | PathLike[str], *, host: str = "127.0.0.1", port: int = 0) -> Iterator[str]:
    """Serve the run's MLflow pages while the block lasts, and yield their address."""
    folder = RunFolder(Path(run))
    histories = folder.histories() or [folder.history()]
    from coordinator.mlflow_sync.ui import serving

    sync_mlflow(folder, histories)
    with serving(folder.mlflow, host, port) as address:
        yield address
