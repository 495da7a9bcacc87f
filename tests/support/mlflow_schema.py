"""Runs MLflow's migrations once for a pytest run, and copies their result into later stores.

The stores are real in every other way. Commands that run in a fresh interpreter, such as the
Flower simulation and the wheel's demo, still migrate their stores from nothing.
"""

import sqlite3
from contextlib import closing
from functools import cache
from uuid import uuid4


@cache
def reuse_mlflow_schema(folder):
    """Make this process start each new SQLite store from a template that is kept in `folder`."""
    from mlflow.store.db import utils

    migrate, template = utils._initialize_tables, folder / "mlflow-schema.db"

    def initialize_tables(engine):
        if engine.name != "sqlite" or not utils._is_empty_database(engine):
            migrate(engine)
        elif template.exists():
            _copy_database(template, engine.url.database)
        else:
            migrate(engine)
            _copy_database(engine.url.database, draft := folder / f"{uuid4()}.db")
            draft.replace(template)

    utils._initialize_tables = initialize_tables


def _copy_database(source, target):
    with closing(sqlite3.connect(source)) as reader, closing(sqlite3.connect(target)) as writer:
        reader.backup(writer)
