"""Chooses the MLflow stores to sync, and starts a sync. MLflow is imported only when one starts."""

import logging
import os
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial

from filelock import FileLock
from sqlalchemy.exc import SQLAlchemyError

from coordinator.background import repeating
from coordinator.mlflow_sync.entries import Discrepancy
from coordinator.planning.history import History
from coordinator.run_folder import RunFolder
from protocol.errors import RunError

_log = logging.getLogger("sponge")


def sync_mlflow(
    run: RunFolder, histories: Sequence[History], url: str | None = None, thorough: bool = False
) -> list[Discrepancy]:
    """Sync to the server at `url`, or else to the run folder's store, and return discrepancies.

    Unless `thorough`, it looks only at what the ledger has changed, and logs each discrepancy.
    """
    from mlflow import MlflowClient, MlflowException

    from coordinator.mlflow_sync.failures import server_failure, store_failure
    from coordinator.mlflow_sync.store import EmbeddedStore
    from coordinator.mlflow_sync.sync import StudySync

    # MLflow would retry a server that is down for minutes. The next sync is retry enough.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    store, discrepancies = EmbeddedStore(run.mlflow), []
    artifact_root = None if url else store.artifacts
    try:
        run.mlflow.mkdir(exist_ok=True)
        with FileLock(run.mlflow / ".lock"):  # It guards the sync to a server too.
            client = MlflowClient(url, url) if url else store.client()
            for history in histories:
                study = StudySync(client, history, run.registry.files, artifact_root)
                discrepancies += study.sync(thorough)
    except (MlflowException, SQLAlchemyError, sqlite3.Error, OSError) as error:
        cause = server_failure(error, url) if url else store_failure(error, run.mlflow)
        raise RunError(
            f"MLflow could not be updated: {cause}. Then run `sponge audit sync {run.path}`."
        ) from error
    for discrepancy in () if thorough else discrepancies:
        _log.warning("MLflow had been changed, and is put right. %s", discrepancy)
    return discrepancies


def sync_targets(run: RunFolder) -> list[str | None]:
    """List the stores to sync: the run's server if it names one, and None for its own store."""
    if not (url := run.mlflow_server):
        return [None]
    return [None, url] if (run.mlflow / "mlflow.db").exists() else [url]


def sync_all_targets(run: RunFolder, histories: Sequence[History]) -> None:
    """Sync the studies to every store of the run."""
    for url in sync_targets(run):
        sync_mlflow(run, histories, url)


def syncing_in_background(run: RunFolder) -> AbstractContextManager[Callable[[], None]]:
    """Sync beside a simulation whenever the yielded function is called, and once at the end."""
    warn = partial(_log.warning, "The study goes on without MLflow. %s")
    # A sync reads the whole MLflow copy, and takes its CPU time from the clinics, so it rests long.
    return repeating(
        "mlflow", lambda: sync_all_targets(run, run.histories()), rest_factor=20, warn=warn
    )
