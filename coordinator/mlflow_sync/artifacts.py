"""A checkpoint as MLflow artifacts: a pyfunc model with no pickle, its card and its picture."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import yaml
from mlflow.store.artifact.artifact_repo import ArtifactRepository

from coordinator.mlflow_sync.discrepancies import differences
from coordinator.planning.history import History
from protocol.checkpoints.manifest import Manifest
from protocol.checkpoints.store import FileStore
from protocol.files import file_digest
from protocol.records import sha256

MODEL, CARD, PICTURE = "checkpoint", "model-card.md", "lineage.png"

# Named by a string, so that the coordinator needs no torch. It must stay importable for ever.
_LOADER = "deploy.pyfunc"
# It has no signature: MLflow's check of one would quote the notes in its error.
_DESCRIPTION = {
    "flavors": {
        "python_function": {"loader_module": _LOADER, "config": {"backbone": "", "head": ""}}
    }
}


class Artifacts:
    def __init__(
        self, repository: ArtifactRepository, files: FileStore, made: Manifest, history: History
    ) -> None:
        self.repository = repository
        self.files = files
        self.made = made
        self.history = history
        self.withdrawn = history.status_of(made) == "withdrawn"

    def write_model(self) -> None:
        """Whatever was there goes first, so a withdrawn checkpoint is left with no weights."""
        if self._listed(MODEL):
            self.repository.delete_artifacts(MODEL)
        for digest in self._digests():
            self.repository.log_artifact(str(self.files.sound_path(digest)), f"{MODEL}/files")
        for name, content in self._small_files().items():
            self._write(name, content, MODEL)

    def write_card(self, card: str) -> None:
        self._write(CARD, card.encode())

    def write_picture(self) -> None:
        from coordinator.report.ancestry import ancestry_png

        self._write(PICTURE, ancestry_png(self.history.ancestry(self.made)))

    def changes(self, card: str) -> Iterator[tuple[str, str | None, str | None]]:
        """Each file that differs, with both digests. The picture need only be there."""
        expected = {
            **{f"{MODEL}/files/{digest}": digest for digest in self._digests()},
            **{f"{MODEL}/{name}": sha256(own) for name, own in self._small_files().items()},
            CARD: sha256(card.encode()),
        }
        with tempfile.TemporaryDirectory() as folder:
            for name in filter(self._listed, (MODEL, CARD)):
                self.repository.download_artifacts(name, folder)
            paths = (path for path in Path(folder).rglob("*") if path.is_file())
            found = {path.relative_to(folder).as_posix(): file_digest(path) for path in paths}
        yield from differences(found, expected)
        if not self._listed(PICTURE):
            yield PICTURE, None, "a picture"

    def _listed(self, name: str) -> bool:
        return any(one.path == name for one in self.repository.list_artifacts())

    def _digests(self) -> list[str]:
        return [] if self.withdrawn else list(dict.fromkeys(f.sha256 for f in self.made.files))

    def _small_files(self) -> dict[str, bytes]:
        notice = {"WITHDRAWN": b"This checkpoint was withdrawn.\n"} if self.withdrawn else {}
        description = yaml.safe_dump(_DESCRIPTION).encode()
        return {**notice, "manifest.json": self.made.canonical(), "MLmodel": description}

    def _write(self, name: str, content: bytes, under: str | None = None) -> None:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, name).write_bytes(content)
            self.repository.log_artifact(str(Path(folder, name)), under)
