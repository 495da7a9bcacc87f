"""The MLflow store that is embedded in a run folder, and MLflow's web pages over it."""

import logging
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

from mlflow import MlflowClient

_PLACE_TABLE = "CREATE TABLE IF NOT EXISTS sponge_place (artifacts TEXT NOT NULL)"
_COLUMNS_WITH_PATHS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


class EmbeddedStore:
    """An SQLite database and a folder of artifacts, which MLflow uses without a server."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.database = self.folder / "mlflow.db"
        self.uri = _uri(self.database)
        self.artifacts = (self.folder / "artifacts").as_uri()

    def client(self) -> MlflowClient:
        """Return a client, after creating the store if need be and correcting its paths."""
        logging.getLogger("mlflow").setLevel(logging.ERROR)
        logging.getLogger("alembic").setLevel(logging.ERROR)
        if not self.database.exists():
            self._create()
        self._correct_paths()
        return MlflowClient(tracking_uri=self.uri, registry_uri=self.uri)

    def _create(self) -> None:
        """Create the database aside, since a kill could leave MLflow's migrations half done."""
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        for stale in self.folder.glob(".new-*"):
            shutil.rmtree(stale)
        # MLflow remembers each address that it has opened, so each attempt gets a new name.
        staged = Path(tempfile.mkdtemp(prefix=".new-", dir=self.folder)) / self.database.name
        SqlAlchemyStore(_uri(staged), self.artifacts).engine.dispose()
        staged.replace(self.database)
        shutil.rmtree(staged.parent)

    def _correct_paths(self) -> None:
        """Correct MLflow's absolute paths if the run folder has been renamed or copied."""
        with closing(sqlite3.connect(self.database, timeout=60)) as database, database:
            database.execute(_PLACE_TABLE)
            earlier = database.execute("SELECT artifacts FROM sponge_place").fetchone()
            if earlier == (self.artifacts,):
                return
            for table, column in _COLUMNS_WITH_PATHS if earlier else ():
                database.execute(
                    f"UPDATE {table} SET {column} = replace({column}, ?, ?)",
                    (earlier[0], self.artifacts),
                )
            database.execute("DELETE FROM sponge_place")
            database.execute("INSERT INTO sponge_place VALUES (?)", (self.artifacts,))


def _uri(database: Path) -> str:
    return f"sqlite:///{quote(str(database))}"
