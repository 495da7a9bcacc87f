"""A coordinator's folder: what lies where, and who may write to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Literal

from coordinator.planning.history import History
from coordinator.planning.lookup import find_study
from coordinator.registry.registry import Registry
from coordinator.settings import CoordinatorSettings, checked_server
from protocol.config.yaml_file import YamlFile
from protocol.errors import RefusedError
from protocol.files import PARTIAL_FILES, holding_lock, remove_partial_files, write_atomically
from protocol.records import Record
from protocol.study.study import MANY_CLINICS, Submission

_TITLES = "the titles of its labels and ontologies"


class _Marker(Record):
    format_version: Literal[1] = 1


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.report = path / "report.html"
        self.results = path / "results.json"
        self.mlflow = path / "mlflow"
        self.keys = path / "keys"
        self.settings_file = path / "coordinator.yaml"
        self._server_file = path / "mlflow.url"
        self._marker = path / "run.json"

    @cached_property
    def settings(self) -> CoordinatorSettings:
        """Those of a pilot. A simulation needs none."""
        file = self.settings_file
        return YamlFile(file).read(CoordinatorSettings) if file.exists() else CoordinatorSettings()

    @cached_property
    def registry(self) -> Registry:
        return Registry(self.path / "registry", self.keys, self.settings.database)

    @property
    def mlflow_server(self) -> str | None:
        """The address that a pilot's settings name, or that `simulate` was last given."""
        if self.is_simulation and self._server_file.exists():
            return checked_server(self._server_file.read_text("utf-8", "replace").strip())
        return self.settings.mlflow

    def name_mlflow_server(self, url: str) -> None:
        write_atomically(self._server_file, f"{url}\n".encode(), private=True)

    @property
    def is_simulation(self) -> bool:
        return self._marker.is_file() and not self.settings_file.exists()

    def require_run(self) -> None:
        if not self._marker.is_file():
            raise RefusedError(
                f"{self.path} is not a run folder. Name the folder that `sponge simulate` was "
                "given as --out, or that `sponge coordinator init` made."
            )
        _Marker.parse(self._marker.read_bytes(), self._marker)

    def histories(self) -> list[History]:
        """Of every study here, in the order of submission."""
        self.require_run()
        return list(self.registry.histories().values())

    def history(self, study: str | None = None) -> History:
        """Of the study with this name, or of the first arm of the only family."""
        if not (histories := self.histories()) and self.is_simulation:
            raise RefusedError(
                f"{self.path} has no checkpoint yet. Run `sponge simulate` again to go on with it."
            )
        return find_study(histories, study)

    @property
    def complete(self) -> bool:
        return all(history.complete for history in self.histories())

    def earlier_history(self) -> History | None:
        """The history to resume from, or None if the folder is free for a new study."""
        if self._marker.is_file():
            if self.settings_file.exists():
                raise RefusedError(f"{self.path} holds a pilot's coordinator. Name a new folder.")
            return next(iter(self.histories()), None)
        self.require_empty()
        return None

    def require_empty(self) -> None:
        if self.path.exists() and not (
            self.path.is_dir() and all(_ignorable(path) for path in self.path.iterdir())
        ):
            raise RefusedError(f"{self.path} holds other files. Name a new or empty folder.")

    def mark(self) -> None:
        if not self._marker.exists():
            write_atomically(self._marker, _Marker().canonical())

    @contextmanager
    def running(self) -> Iterator[None]:
        """Make the folder if need be, and keep any other simulation or server out meanwhile."""
        self.mark()
        busy = f"Another Sponge is at work in {self.path}. Wait for it, or stop it."
        with holding_lock(self.path, busy):
            remove_partial_files(self.path, self.registry.files.folder)
            yield

    def require_same_study(self, earlier: Submission, now: Submission) -> None:
        old, new = (_comparable(submission) for submission in (earlier, now))
        if earlier.study.evaluations is None and len(earlier.clinics) > MANY_CLINICS:
            new.pop("evaluations", None)
        if "recipe" not in earlier.study.model:
            # Its genesis is built, from tables of which some are now read more fully.
            new[_TITLES] = old[_TITLES]
        if earlier.study.judging is None:
            new.pop("judging", None)
        if differing := [key for key in old | new if old.get(key) != new.get(key)]:
            raise RefusedError(
                f"{self.path} holds a different study: it differs in {', '.join(differing)}. "
                "Undo the change to resume it, or name a new folder."
            )


def _ignorable(path: Path) -> bool:
    return path.match(PARTIAL_FILES) or path.name in ("lost+found", ".DS_Store", ".gitkeep")


def _comparable(submission: Submission) -> dict[str, object]:
    study = submission.study
    return {
        **study.model_dump(exclude={"model"}),
        **{f"model.{key}": value for key, value in study.model.items()},
        _TITLES: submission.titles,
        "the backbone's weights": submission.backbone,
        "--threads": submission.threads,
        "compare": [*study.compare, submission.arm],
    }
