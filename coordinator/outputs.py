"""The files of a run folder that are derived from its registry, and can be made again."""

import sqlite3
from collections.abc import Callable
from contextlib import AbstractContextManager

from sqlalchemy.exc import SQLAlchemyError

from coordinator.mirror.follower import following
from coordinator.results import results_json
from coordinator.run_folder import RunFolder
from protocol.errors import RunError
from protocol.store import write_whole


def write_report(run: RunFolder) -> None:
    """`results.json` and `report.html`, of a finished study or of what there is so far."""
    from coordinator.report.page import report_html

    history = run.history()
    write_whole(run.results, results_json(history))
    write_whole(run.report, report_html(history))


def sync_mlflow(run: RunFolder) -> None:
    from mlflow.exceptions import MlflowException

    from coordinator.mirror.sync import sync_embedded

    history = run.history()
    try:
        sync_embedded(run.mlflow, history)
    except (MlflowException, SQLAlchemyError, sqlite3.Error) as error:
        raise RunError(
            f"MLflow's store could not be updated ({type(error).__name__}). Check the disk, or "
            f"delete {run.mlflow}: `sponge ui {run.path}` builds it again from the ledger."
        ) from error


def mirroring(run: RunFolder) -> AbstractContextManager[Callable[[], None]]:
    return following(lambda: sync_mlflow(run))
