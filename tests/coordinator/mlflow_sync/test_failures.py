"""A failed MLflow sync names its true cause. The errors come from SQLite and from real sockets."""

import sqlite3
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from mlflow import MlflowException
from sqlalchemy import create_engine, text
from sqlalchemy.exc import SQLAlchemyError

from coordinator.mlflow_sync.failures import store_failure
from coordinator.mlflow_sync.targets import sync_mlflow
from coordinator.run_folder import RunFolder
from protocol.errors import RunError
from tests.support.pilot.local_pilot import free_port


@pytest.mark.parametrize(
    ("own", "other", "cause"),
    [
        ("PRAGMA max_page_count = 1", "", "the disk is full"),
        ("PRAGMA query_only = 1", "", "Check the permissions"),
        ("PRAGMA busy_timeout = 0", "BEGIN IMMEDIATE", "another program holds a lock"),
    ],
)
def test_a_databases_error_is_found_beneath_mlflows(tmp_path, own, other, cause):
    engine = create_engine(f"sqlite:///{tmp_path}/mlflow.db")
    with closing(sqlite3.connect(tmp_path / "mlflow.db")) as second, engine.connect() as first:
        first.execute(text(own))
        second.execute(other)
        with pytest.raises(SQLAlchemyError) as failure:
            first.execute(text("CREATE TABLE runs (id)"))
    engine.dispose()
    (error := MlflowException("failed")).__cause__ = failure.value
    assert cause in store_failure(error, Path("mlflow"))


def test_a_file_in_the_stores_place_is_named(tmp_path):
    (tmp_path / "mlflow").touch()
    with pytest.raises(RunError, match="mlflow: File exists"):
        sync_mlflow(RunFolder(tmp_path), [])


def failure_at(port, finished, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    (run := RunFolder(tmp_path)).registry = finished.folder.registry
    with pytest.raises(RunError) as failure:
        sync_mlflow(run, [finished.history], f"http://me:secret@127.0.0.1:{port}")
    assert "secret" not in str(failure.value)
    return str(failure.value)


def test_a_server_that_is_down_is_named(finished, tmp_path, monkeypatch):
    message = failure_at(port := free_port(), finished, tmp_path, monkeypatch)
    assert f"127.0.0.1:{port} cannot be reached (Connection refused)" in message


@pytest.mark.parametrize(
    ("status", "cause"),
    [
        (200, "not MLflow's"),
        (401, "asks for a valid login"),
        (403, "denies access"),
        (404, "has no MLflow at this address"),
        (503, "gave an error"),
    ],
)
def test_a_servers_refusal_is_named(finished, tmp_path, monkeypatch, status, cause):
    class Refusal(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(status)

    with HTTPServer(("127.0.0.1", 0), Refusal) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            assert cause in failure_at(server.server_port, finished, tmp_path, monkeypatch)
        finally:
            server.shutdown()
