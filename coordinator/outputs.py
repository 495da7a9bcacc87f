"""The files of a run folder that are derived from its registry, and can be made again."""

import logging
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from urllib.parse import urlsplit

from sqlalchemy.exc import SQLAlchemyError

from coordinator.mirror.findings import Finding
from coordinator.mirror.follower import following
from coordinator.registry.families import family_of
from coordinator.registry.history import History
from coordinator.results import results_json
from coordinator.run_folder import RunFolder
from protocol.errors import RunError
from protocol.store import write_whole


def write_report(run: RunFolder, history: History) -> Path:
    """`report.html`, `results.json` and `tables/`, of all the study's arms as far as they are.

    Those at the top of the folder are of the newest study. In a pilot each study also has its own.
    """
    from coordinator.analyses.export import write_tables
    from coordinator.analyses.tables import tables_of
    from coordinator.report.page import report_html

    family = family_of(histories := run.histories(), history)
    folders = [run.path] if history.family == histories[-1].family else []
    if run.settings_file.exists():
        folders.append(run.path / "studies" / family[0].submission.study.slug)
    tables = tables_of(family)
    results, page = results_json(family), report_html(family, tables)
    for folder in folders:
        write_tables(folder / "tables", tables)
        write_whole(folder / run.results.name, results)
        write_whole(folder / run.report.name, page)
    return folders[0] / run.report.name


def sync_mlflow(
    run: RunFolder, histories: Sequence[History], url: str | None = None, thorough: bool = False
) -> list[Finding]:
    """To the server at `url`, or else to the folder's own store.

    Unless it is `thorough`, it looks only at what the ledger has changed, and logs its findings.
    """
    from mlflow.exceptions import MlflowException

    from coordinator.mirror.sync import sync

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


def keep_mirrors(run: RunFolder, histories: Sequence[History]) -> None:
    for url in mirror_places(run):
        sync_mlflow(run, histories, url)


def mirror_places(run: RunFolder) -> list[str | None]:
    """None for the run's own store, if it has or needs one, and the server that the run names."""
    if not (url := run.mlflow_server):
        return [None]
    return [None, url] if (run.mlflow / "mlflow.db").exists() else [url]


def mirroring(run: RunFolder) -> AbstractContextManager[Callable[[], None]]:
    return following(lambda: keep_mirrors(run, run.histories()))
