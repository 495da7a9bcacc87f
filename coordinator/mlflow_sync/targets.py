"""The files of a run folder that are derived from its registry, and can be made again."""

import logging
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from urllib.parse import urlsplit

from sqlalchemy.exc import SQLAlchemyError

from coordinator.background import following
from coordinator.mlflow_sync.discrepancies import Discrepancy
from coordinator.planning.history import History
from coordinator.run_folder import RunFolder
from protocol.errors import RunError


def sync_mlflow(
    run: RunFolder, histories: Sequence[History], url: str | None = None, thorough: bool = False
) -> list[Discrepancy]:
    """To the server at `url`, or else to the folder's own store.

    Unless it is `thorough`, it looks only at what the ledger has changed, and logs its findings.
    """
    from mlflow.exceptions import MlflowException

    from coordinator.mlflow_sync.sync import sync

    try:
        findings = sync(run.mlflow, url, run.registry.files, histories, thorough)
    except (MlflowException, SQLAlchemyError, sqlite3.Error, OSError) as error:
        # The address may hold a password.
        server = f"the server at {urlsplit(url).netloc.rpartition('@')[2]}" if url else None
        fix = f"the disk, or delete {run.mlflow}"
        raise RunError(
            f"MLflow could not be updated ({type(error).__name__}). Check {server or fix}, and "
            f"run `sponge audit sync {run.path}`."
        ) from error
    for finding in () if thorough else findings:
        logging.getLogger("sponge").warning(
            "MLflow had been changed, and is put right. %s", finding
        )
    return findings


def sync_all_targets(run: RunFolder, histories: Sequence[History]) -> None:
    for url in sync_targets(run):
        sync_mlflow(run, histories, url)


def sync_targets(run: RunFolder) -> list[str | None]:
    """None for the run's own store, if it has or needs one, and the server that the run names."""
    if not (url := run.mlflow_server):
        return [None]
    return [None, url] if (run.mlflow / "mlflow.db").exists() else [url]


def syncing_in_background(run: RunFolder) -> AbstractContextManager[Callable[[], None]]:
    return following(lambda: sync_all_targets(run, run.histories()))
