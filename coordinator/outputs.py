"""The files of a run folder that are derived from its registry, and can be made again."""

import sqlite3
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from sqlalchemy.exc import SQLAlchemyError

from coordinator.mirror.follower import following
from coordinator.registry.history import History
from coordinator.results import results_json
from coordinator.run_folder import RunFolder
from protocol.errors import RunError
from protocol.store import write_whole


def write_report(run: RunFolder, history: History) -> Path:
    """`report.html` and `results.json`, of a finished study or of what there is so far.

    Those at the top of the folder are of the newest study. In a pilot each study also has its own.
    """
    from coordinator.report.page import report_html

    folders = [run.path] if history.id == run.histories()[-1].id else []
    if run.settings_file.exists():
        folders.append(run.path / "studies" / history.submission.study.slug)
    results, page = results_json(history), report_html(history)
    for folder in folders:
        write_whole(folder / run.results.name, results)
        write_whole(folder / run.report.name, page)
    return folders[0] / run.report.name


def sync_mlflow(run: RunFolder, histories: Sequence[History], url: str | None = None) -> None:
    """To the server at `url`, or else to the folder's own store."""
    from mlflow.exceptions import MlflowException

    from coordinator.mirror.sync import sync_embedded, sync_server

    try:
        if url:
            sync_server(url, histories)
        else:
            sync_embedded(run.mlflow, histories)
    except (MlflowException, SQLAlchemyError, sqlite3.Error, OSError) as error:
        fix = f"the disk, or delete {run.mlflow}: `sponge ui {run.path}` builds it again"
        raise RunError(
            f"MLflow could not be updated ({type(error).__name__}). Check "
            f"{f'the server that {run.settings_file} names' if url else fix}."
        ) from error


def mirror_places(run: RunFolder) -> list[str | None]:
    """The server that the run names, and None for its own store if it has one or needs one."""
    url = run.mlflow_server
    return [
        *([url] if url else []),
        *([None] if not url or (run.mlflow / "mlflow.db").exists() else []),
    ]


def mirroring(run: RunFolder) -> AbstractContextManager[Callable[[], None]]:
    return following(lambda: sync_mlflow(run, run.histories()))
