"""The folder of a simulation or a pilot's coordinator: where its files lie, and who may write."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Literal

from coordinator.planning.history import History
from coordinator.planning.lookup import find_study
from coordinator.registry.registry import Registry
from coordinator.settings import CoordinatorSettings, check_mlflow_url
from protocol.config.yaml_file import YamlFile
from protocol.errors import RefusedError
from protocol.files import PARTIAL_FILES, folder_lock, remove_partial_files, write_atomically
from protocol.records import Record
from protocol.study.study import MANY_CLINICS, Submission

_TITLES = "the titles of its labels and ontologies"


class FormatMarker(Record):
    """The content of the file that marks a run folder, and gives its format."""

    format_version: Literal[1] = 1


class RunFolder:
    """The paths, settings and registry of one simulation or one pilot's coordinator."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.report = path / "report.html"
        self.results = path / "results.json"
        self.mlflow = path / "mlflow"
        self.keys = path / "keys"
        self.seals = path / "registry" / "seals"
        self.settings_file = path / "coordinator.yaml"
        self._server_file = path / "mlflow.url"
        self._marker = path / "run.json"

    @cached_property
    def settings(self) -> CoordinatorSettings:
        """The settings in a pilot's `coordinator.yaml`. A simulation has the defaults."""
        file = self.settings_file
        return YamlFile(file).read(CoordinatorSettings) if file.exists() else CoordinatorSettings()

    @cached_property
    def registry(self) -> Registry:
        """The run's registry, which is opened on first use."""
        return Registry(self.path / "registry", self.keys, self.settings.database)

    @property
    def mlflow_server(self) -> str | None:
        """The MLflow server that a pilot's settings name, or that `simulate` was last given."""
        if self.is_simulation and self._server_file.exists():
            return check_mlflow_url(self._server_file.read_text("utf-8", "replace").strip())
        return self.settings.mlflow

    def save_mlflow_server(self, url: str) -> None:
        """Remember the MLflow server to which a simulation is synced."""
        write_atomically(self._server_file, f"{url}\n".encode(), private=True)

    @property
    def is_simulation(self) -> bool:
        """Whether the folder holds a simulation, and not a pilot's coordinator."""
        return self._marker.is_file() and not self.settings_file.exists()

    def require_run(self) -> None:
        """Refuse a folder that is not a run folder, or that a newer Sponge wrote."""
        if not self._marker.is_file():
            raise RefusedError(
                f"{self.path} is not a run folder. Name the folder that `sponge simulate` was "
                "given as --out, or that `sponge coordinator init` made."
            )
        FormatMarker.parse(self._marker.read_bytes(), self._marker)

    def histories(self) -> list[History]:
        """Return the history of every study in the run, in the order of submission."""
        self.require_run()
        return list(self.registry.histories().values())

    def history(self, study: str | None = None) -> History:
        """Return the history of the named study, or of the first arm of the only study file."""
        histories = self.histories()
        if not histories and self.is_simulation:
            raise RefusedError(
                f"{self.path} has no checkpoint yet. Run `sponge simulate` again to go on with it."
            )
        return find_study(histories, study)

    @property
    def complete(self) -> bool:
        """Whether every study in the run is finished."""
        return all(history.complete for history in self.histories())

    def earlier_history(self) -> History | None:
        """Return the history to resume from, or None if the folder is free for a new study."""
        if self._marker.is_file():
            if self.settings_file.exists():
                raise RefusedError(f"{self.path} holds a pilot's coordinator. Name a new folder.")
            return next(iter(self.histories()), None)
        self.require_empty()
        return None

    def require_empty(self) -> None:
        """Refuse a path that exists and is not an empty folder."""
        is_empty = self.path.is_dir() and all(map(_is_ignorable, self.path.iterdir()))
        if self.path.exists() and not is_empty:
            raise RefusedError(f"{self.path} holds other files. Name a new or empty folder.")

    def mark(self) -> None:
        """Mark the folder as a run folder, creating it if need be."""
        if not self._marker.exists():
            write_atomically(self._marker, FormatMarker().canonical())

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Make the folder if need be, and keep any other simulation or server out meanwhile."""
        self.mark()
        busy = f"Another Sponge is at work in {self.path}. Wait for it, or stop it."
        with folder_lock(self.path, busy):
            remove_partial_files(self.path, self.registry.files.folder)
            yield

    def require_same_study(self, earlier: Submission, now: Submission) -> None:
        """Refuse to resume a study whose settings have changed, and name those that have."""
        old, new = _comparable_settings(earlier), _comparable_settings(now)
        # A run that an earlier Sponge began lacks the defaults that have been added since.
        if earlier.study.evaluations is None and len(earlier.clinics) > MANY_CLINICS:
            new.pop("evaluations", None)
        if "recipe" not in earlier.study.model:
            # Such a run's genesis is built already, from tables that were read less fully.
            new[_TITLES] = old[_TITLES]
        if earlier.study.judging is None:
            new.pop("judging", None)
        if differing := [key for key in old | new if old.get(key) != new.get(key)]:
            raise RefusedError(
                f"{self.path} holds a different study: it differs in {', '.join(differing)}. "
                "Undo the change to resume it, or name a new folder."
            )


def _is_ignorable(path: Path) -> bool:
    return path.match(PARTIAL_FILES) or path.name in ("lost+found", ".DS_Store", ".gitkeep")


def _comparable_settings(submission: Submission) -> dict[str, object]:
    """Return a submission's settings under the names by which a user knows them."""
    study = submission.study
    return {
        **study.model_dump(exclude={"model"}),
        **{f"model.{key}": value for key, value in study.model.items()},
        _TITLES: submission.titles,
        "the backbone's weights": submission.backbone,
        "--threads": submission.threads,
        "compare": [*study.compare, submission.arm],
    }
