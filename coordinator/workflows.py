"""The public calls that read a run folder: its lineage, report, MLflow copy and audit bundle."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from coordinator.audit.bundle import write_bundle
from coordinator.audit.verify import Verification
from coordinator.mlflow_sync.entries import Discrepancy
from coordinator.mlflow_sync.targets import sync_mlflow, sync_targets
from coordinator.operator_client import connect, file_chunks, ledger_rows
from coordinator.origins import origins_of
from coordinator.planning.history import History
from coordinator.planning.lookup import arms_named_by, find_checkpoint
from coordinator.registry.lineage import Checkpoint
from coordinator.report.writer import write_report
from coordinator.run_folder import RunFolder
from coordinator.settings import check_mlflow_url
from coordinator.withdrawal import follow_earlier_runs
from protocol.checkpoints.manifest import Manifest
from protocol.checkpoints.store import read_chunks
from protocol.files import StrPath
from protocol.rpc.credentials import IDENTITY_FILE
from protocol.rpc.sponge_v1_pb2 import Empty


def lineage(run: StrPath, ref: str | None = None, *, study: str | None = None) -> list[Checkpoint]:
    """Return every checkpoint in a run folder, or `ref` and its ancestors, with parents first.

    `ref` is an id or its start, `genesis`, `latest`, or a sequence of clinics such as `es/en`.
    `study` names the study or arm, if the folder has several. The ancestors of `ref` begin in the
    earliest study that it descends from and that can be found.
    """
    folder = RunFolder(Path(run))
    follow_earlier_runs(folder, [folder.history(study)])
    arms = arms_named_by(folder.histories(), folder.history(study))
    if ref is None:
        return [describe_checkpoint(arm, m) for arm in arms for m in arm.all_checkpoints.values()]
    arm, manifest = find_checkpoint(arms, arms[0].name, ref, withdrawn_too=True)
    inherited: list[Checkpoint] = []
    for history, source in reversed(origins_of(folder, arm).sources):
        # An earlier run that has not been used since may not know yet that it has stopped.
        has_stopped = bool(inherited) and inherited[-1].status == "withdrawn"
        for ancestor in history.ancestry(source):
            status = "withdrawn" if has_stopped else history.status_of(ancestor)
            inherited.append(Checkpoint.of(ancestor, status, history.name))
    return inherited + [describe_checkpoint(arm, ancestor) for ancestor in arm.ancestry(manifest)]


def describe_checkpoint(arm: History, manifest: Manifest) -> Checkpoint:
    """Return the summary of an arm's checkpoint that the public API gives."""
    study = arm.name if arm.submission.arm else None
    return Checkpoint.of(manifest, arm.status_of(manifest), study)


def report(run: StrPath, *, study: str | None = None) -> Path:
    """Write `report.html` and `results.json` again, for `study` or else for each study.

    Returns the path of the last report that was written.
    """
    folder = RunFolder(Path(run))
    histories = _followed_histories(folder, study)
    by_study_file = {history.study_file_name: history for history in histories}
    reports = [write_report(folder, history) for history in by_study_file.values()]
    return reports[-1]


@contextmanager
def ui(run: StrPath, *, host: str = "127.0.0.1", port: int = 0) -> Iterator[str]:
    """Serve a run's MLflow pages while the `with` block lasts, and yield their address.

    The pages ask for no password. Port 0 takes a free one.
    """
    folder = RunFolder(Path(run))
    sync_mlflow(folder, _followed_histories(folder))
    from coordinator.mlflow_sync.store import serving_ui

    with serving_ui(folder.mlflow, host, port) as address:
        yield address


def audit_sync(run: StrPath, *, mlflow: str | None = None) -> list[Discrepancy]:
    """Rebuild the MLflow copy from the ledger, and return what someone had changed in it.

    `mlflow` is a tracking server's address. By default the run's own store or server is used.
    """
    folder = RunFolder(Path(run))
    histories = _followed_histories(folder)
    urls = sync_targets(folder) if mlflow is None else [check_mlflow_url(mlflow)]
    return [change for url in urls for change in sync_mlflow(folder, histories, url, thorough=True)]


def audit_bundle(run: StrPath, out: StrPath) -> Verification:
    """Write the ledger and every checkpoint to the zip archive `out`, and return its verification.

    `run` is a run folder, or the folder of an auditor who is enrolled at a coordinator.
    """
    if (Path(run) / IDENTITY_FILE).exists():
        with connect(Path(run)) as client:
            now = datetime.fromtimestamp(client.stub.Hello(Empty()).unix_time, UTC)
            return write_bundle(ledger_rows(client), partial(file_chunks, client), Path(out), now)
    folder = RunFolder(Path(run))
    folder.require_run()
    if folder.registry.has_inheriting_study():
        follow_earlier_runs(folder)

    def fetch(digest: str) -> Iterator[bytes]:
        return read_chunks(folder.registry.files.verified_path(digest), 0)

    return write_bundle(folder.registry.rows(), fetch, Path(out), datetime.now(UTC))


def _followed_histories(folder: RunFolder, study: str | None = None) -> list[History]:
    """Return the history of `study` or of every study, with any withdrawal from an earlier run."""
    follow_earlier_runs(folder, [folder.history(study)] if study else None)
    # With no study at all, `history` raises an error that says why.
    return [folder.history(study)] if study else folder.histories() or [folder.history()]
