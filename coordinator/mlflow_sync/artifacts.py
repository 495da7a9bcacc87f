"""A checkpoint as MLflow artifacts: a pyfunc model with no pickle, its card and its picture."""

import tempfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import yaml
from mlflow.store.artifact.artifact_repo import ArtifactRepository

from coordinator.mlflow_sync.entries import Difference, differences
from coordinator.planning.history import History
from protocol.checkpoints.manifest import Manifest
from protocol.checkpoints.store import FileStore
from protocol.files import file_digest
from protocol.records import sha256

MODEL, CARD, PICTURE = "checkpoint", "model-card.md", "lineage.png"

# The loader is named by a string, so that the coordinator needs no torch, and must stay importable
# for ever. The model has no signature: MLflow's check of one would quote the notes in its error.
_FLAVOR = {"loader_module": "deploy.pyfunc", "config": {"backbone": "", "head": ""}}


@dataclass
class Artifacts:
    """Writes and checks the artifacts of one checkpoint's run."""

    repository: ArtifactRepository
    files: FileStore
    checkpoint: Manifest
    history: History

    @property
    def withdrawn(self) -> bool:
        """Whether the checkpoint was withdrawn, so that MLflow must hold none of its weights."""
        return self.history.status_of(self.checkpoint) == "withdrawn"

    def write(self, parts: Collection[str], card: str) -> None:
        """Replace those of `MODEL`, `CARD` and `PICTURE` that are in `parts`."""
        if MODEL in parts:
            if self._exists(MODEL):
                self.repository.delete_artifacts(MODEL)
            for digest in self._digests():
                path = self.files.verified_path(digest)
                self.repository.log_artifact(str(path), f"{MODEL}/files")
            for name, content in self._small_files().items():
                self._write_file(name, content, MODEL)
        if CARD in parts:
            self._write_file(CARD, card.encode())
        if PICTURE in parts:
            from coordinator.report.lineage import ancestry_png

            self._write_file(PICTURE, ancestry_png(self.history.ancestry(self.checkpoint)))

    def changed_files(self, card: str) -> Iterator[Difference]:
        """Yield each file that differs, with both digests. The picture need only exist."""
        expected = {
            **{f"{MODEL}/files/{digest}": digest for digest in self._digests()},
            **{f"{MODEL}/{name}": sha256(text) for name, text in self._small_files().items()},
            CARD: sha256(card.encode()),
        }
        with tempfile.TemporaryDirectory() as folder:
            for name in filter(self._exists, (MODEL, CARD)):
                self.repository.download_artifacts(name, folder)
            paths = (path for path in Path(folder).rglob("*") if path.is_file())
            actual = {path.relative_to(folder).as_posix(): file_digest(path) for path in paths}
        yield from differences(actual, expected)
        if not self._exists(PICTURE):
            yield PICTURE, None, "a picture"

    def _exists(self, name: str) -> bool:
        return any(artifact.path == name for artifact in self.repository.list_artifacts())

    def _digests(self) -> list[str]:
        files = () if self.withdrawn else self.checkpoint.files
        return list(dict.fromkeys(file.sha256 for file in files))

    def _small_files(self) -> dict[str, bytes]:
        notice = {"WITHDRAWN": b"This checkpoint was withdrawn.\n"} if self.withdrawn else {}
        description = yaml.safe_dump({"flavors": {"python_function": _FLAVOR}}).encode()
        return {**notice, "manifest.json": self.checkpoint.canonical(), "MLmodel": description}

    def _write_file(self, name: str, content: bytes, under: str | None = None) -> None:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, name).write_bytes(content)
            self.repository.log_artifact(str(Path(folder, name)), under)
