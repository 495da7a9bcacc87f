"""A coordinator's folder: what lies where, and who may write to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from coordinator.registry.history import History
from coordinator.registry.registry import Registry
from protocol.errors import RefusedError
from protocol.records import Record
from protocol.store import DRAFTS, remove_drafts, write_whole
from protocol.study import Submission


class _Marker(Record):
    format_version: Literal[1] = 1


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.report = path / "report.html"
        self.results = path / "results.json"
        self.mlflow = path / "mlflow"
        self._marker = path / "run.json"

    @cached_property
    def registry(self) -> Registry:
        return Registry(self.path / "registry")

    def history(self) -> History:
        """The history of the study that must be here."""
        if not self._marker.is_file():
            raise RefusedError(
                f"{self.path} is not a run folder. Name the folder that `sponge simulate` was "
                "given as --out."
            )
        if history := self.earlier_history():
            return history
        raise RefusedError(
            f"{self.path} has no checkpoint yet. Run `sponge simulate` again to go on with it."
        )

    def earlier_history(self) -> History | None:
        """The history to resume from, or None if the folder is free for a new study."""
        if self._marker.is_file():
            _Marker.parse(self._marker.read_bytes(), self._marker)
            return self.registry.history()
        if self.path.exists() and not (
            self.path.is_dir() and all(_ignorable(path) for path in self.path.iterdir())
        ):
            raise RefusedError(f"{self.path} holds other files. Name a new or empty folder.")
        return None

    @contextmanager
    def running(self) -> Iterator[None]:
        """Make the folder if need be, and keep any other study run out of it meanwhile."""
        self.earlier_history()
        if not self._marker.exists():
            write_whole(self._marker, _Marker().canonical())
        lock = FileLock(self.path / ".lock", blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise RefusedError(
                f"Another `sponge simulate` is at work in {self.path}. Wait for it, or stop it."
            ) from None
        try:
            remove_drafts(self.path, self.registry.files.folder)
            yield
        finally:
            lock.release()

    def require_same_study(self, earlier: Submission, now: Submission) -> None:
        old, new = (_comparable(submission) for submission in (earlier, now))
        if differing := [key for key in old | new if old.get(key) != new.get(key)]:
            raise RefusedError(
                f"{self.path} holds a different study: it differs in {', '.join(differing)}. "
                "Undo the change to resume it, or name a new folder."
            )


def _ignorable(path: Path) -> bool:
    return path.match(DRAFTS) or path.name in ("lost+found", ".DS_Store", ".gitkeep")


def _comparable(submission: Submission) -> dict[str, object]:
    study = submission.study
    return {
        **study.model_dump(exclude={"model"}),
        **{f"model.{key}": value for key, value in study.model.items()},
        "the titles of its labels and ontologies": submission.titles,
        "the backbone's weights": submission.backbone,
        "--threads": submission.threads,
    }
