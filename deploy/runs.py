"""What can be done with a run folder: `lineage`, `export`, `report` and `ui`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from coordinator.gains import Gain, gains
from coordinator.lineage import Checkpoint
from coordinator.outputs import sync_mlflow, write_report
from coordinator.run_folder import RunFolder


@dataclass(frozen=True)
class Outcome:
    """Of a finished study."""

    folder: Path
    report: Path
    latest: Checkpoint
    gains: list[Gain]


def outcome_of(run: RunFolder) -> Outcome:
    history = run.history()
    return Outcome(run.path, run.report, Checkpoint.of(history.latest), gains(history))


def lineage(
    run: str | PathLike[str], ref: str | None = None, *, study: str | None = None
) -> list[Checkpoint]:
    """Every checkpoint, or `ref` and its ancestors. Parents come before their children."""
    history = RunFolder(Path(run)).history(study)
    every = history.every_checkpoint.values()
    found = every if ref is None else history.ancestry(history.find(ref, withdrawn_too=True))
    return [Checkpoint.of(manifest, history.standing(manifest)) for manifest in found]


def export(
    run: str | PathLike[str], ref: str, out: str | PathLike[str], *, study: str | None = None
) -> Checkpoint:
    """Write the checkpoint `ref` to the new folder `out`, which works without the run."""
    from clinic_node.checkpoints import model_files
    from deploy.exported import as_read_at_clinics, origin_files, warn_of_doubts

    folder = RunFolder(Path(run))
    history = folder.history(study)
    manifest = history.find(ref)
    model = model_files(manifest, folder.registry.files.get)
    origin = origin_files(manifest, history.chain(manifest), folder.registry.state().authority)
    model = as_read_at_clinics(model, history.best_heads(manifest), history.calibrations(manifest))
    model.save(Path(out), origin)
    warn_of_doubts(manifest, status := history.standing(manifest))
    return Checkpoint.of(manifest, status)


def report(run: str | PathLike[str], *, study: str | None = None) -> Path:
    """Write `report.html` and `results.json` again: of one study, or of each."""
    folder = RunFolder(Path(run))
    histories = ([] if study else folder.histories()) or [folder.history(study)]
    return [write_report(folder, history) for history in histories][-1]


@contextmanager
def ui(run: str | PathLike[str], *, host: str = "127.0.0.1", port: int = 0) -> Iterator[str]:
    """Serve the run's MLflow pages while the block lasts, and yield their address."""
    folder = RunFolder(Path(run))
    histories = folder.histories() or [folder.history()]
    from coordinator.mirror.ui import serving

    sync_mlflow(folder, histories)
    with serving(folder.mlflow, host, port) as address:
        yield address
