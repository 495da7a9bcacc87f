"""Brings a study's MLflow experiment and registered model up to date with the ledger.

A sync can be stopped anywhere and run again.
"""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar
from urllib.parse import quote

from mlflow import MlflowClient
from mlflow.entities import Run, ViewType
from mlflow.entities.model_registry import ModelVersion
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.store.entities import PagedList

from coordinator.mlflow_sync.artifacts import (
    LONGEST_DESCRIPTION,
    PICTURE,
    Artifacts,
    escape_markdown,
    model_card,
)
from coordinator.mlflow_sync.entries import Discrepancy, RunEntry, run_entries
from coordinator.mlflow_sync.runs import KEY_TAG, NOTE_TAG, RunSync, source_of
from coordinator.planning.history import History
from protocol.checkpoints.manifest import Manifest
from protocol.checkpoints.store import FileStore
from protocol.records import short_id

Item = TypeVar("Item")

_FINAL_ALIAS = "final"
_FINAL_TAG = "sponge.final"  # Where Sponge last put the alias, to notice if someone moves it.
_ORIGIN_TAG = "sponge.origin"
_STATUS_TAG, _NOT_IN_LEDGER = "sponge.status", "not in the ledger"


class StudySync:
    """Syncs one study. `artifact_root` is given for an embedded store, which no one else shares."""

    def __init__(
        self, client: MlflowClient, history: History, files: FileStore, artifact_root: str | None
    ) -> None:
        self.client, self.history, self.files = client, history, files
        self.discrepancies: list[Discrepancy] = []
        self.checkpoints: dict[str, RunSync] = {}  # The synced run of each checkpoint, by its id.
        self.name = history.submission.study.slug if artifact_root else self._name_on_a_server()
        self.experiment = self._open_experiment(artifact_root)
        if not self._has_model(self.name):
            tags = {_ORIGIN_TAG: history.first_entry_hash}
            client.create_registered_model(self.name, tags, "A version for each checkpoint.")
        runs = _all_pages(client.search_runs, [self.experiment], run_view_type=ViewType.ALL)
        versions = _all_pages(client.search_model_versions, f"name = '{self.name}'")
        self.unmatched_runs = {run.info.run_id: run for run in runs}
        self.unmatched_versions = {str(version.version): version for version in versions}
        # A version is known by its run and source, which unlike tags cannot be changed.
        oldest_last = sorted(self.unmatched_versions.values(), key=lambda v: -int(v.version))
        self._by_source = {(version.run_id, version.source): version for version in oldest_last}
        self._by_key = {
            run.data.tags.get(KEY_TAG): run
            for run in sorted(self.unmatched_runs.values(), key=lambda r: bool(self._version_of(r)))
        }

    def sync(self, thorough: bool) -> list[Discrepancy]:
        """Sync every run, the study's list of changes and the aliases. Return any discrepancy."""
        for entry in run_entries(self.history):
            self._sync_run(entry, thorough)
        if thorough:
            self.discrepancies += self._mark_unmatched()
        if changes := " ".join(escape_markdown(str(change)) for change in self.history.changes):
            newest = changes[-LONGEST_DESCRIPTION:]
            self.client.set_experiment_tag(self.experiment, NOTE_TAG, newest)
        self._sync_aliases()
        return self.discrepancies

    def _name_on_a_server(self) -> str:
        """Return the study's name, with a suffix if other work on the server has that name."""
        history, name = self.history, self.history.submission.study.slug
        suffixed = f"{name} {short_id(history.first_entry_hash)}"
        if self.client.get_experiment_by_name(suffixed):
            return suffixed
        if (experiment := self.client.get_experiment_by_name(name)) is None:
            taken = self._has_model(name)
        elif origin := experiment.tags.get(_ORIGIN_TAG):
            taken = origin != history.first_entry_hash
        else:
            taken = experiment.tags.get("sponge.study") != history.id
        return suffixed if taken else name

    def _has_model(self, name: str) -> bool:
        return bool(self.client.search_registered_models(f"name = '{name}'"))

    def _open_experiment(self, artifact_root: str | None) -> str:
        """Return the id of the study's experiment, after creating or restoring it if need be."""
        if experiment := self.client.get_experiment_by_name(self.name):
            if experiment.lifecycle_stage != "active":
                where = f"Experiment '{self.name}'"
                self.discrepancies.append(Discrepancy(where, "the experiment", None, self.name))
                self.client.restore_experiment(experiment.experiment_id)
            return str(experiment.experiment_id)
        tags = {
            "sponge.study": self.history.id,
            _ORIGIN_TAG: self.history.first_entry_hash,
            # Without this, MLflow's pages open on traces of language models, and not on runs.
            "mlflow.experimentKind": "custom_model_development",
        }
        return self.client.create_experiment(self.name, artifact_root, tags)

    def _sync_run(self, entry: RunEntry, thorough: bool) -> None:
        if not (run := self._by_key.get(entry.key)):
            start = round((entry.ended.timestamp() - entry.seconds) * 1000)
            run = self.client.create_run(self.experiment, start, {KEY_TAG: entry.key}, entry.name)
        version, artifacts = self._version_of(run), None
        self.unmatched_runs.pop(run.info.run_id, None)
        note = " ".join(map(self._link_to, entry.parents)) or self._origin()
        if entry.checkpoint:
            self.unmatched_versions.pop(str(version.version) if version else "", None)
            picture = f"get-artifact?path={PICTURE}&run_uuid={run.info.run_id}"
            note = model_card(entry.checkpoint, self.history, note, picture)
            repository = get_artifact_repository(run.info.artifact_uri, self.client.tracking_uri)
            artifacts = Artifacts(repository, self.files, entry.checkpoint, self.history)
        parent = self.checkpoints[entry.parents[0].id].run_id if entry.parents else None
        run_sync = RunSync(
            self.client, self.name, entry, run, version, note, parent, artifacts, thorough
        )
        self.discrepancies += run_sync.sync()
        if entry.checkpoint:
            self.checkpoints[entry.checkpoint.id] = run_sync

    def _version_of(self, run: Run) -> ModelVersion | None:
        return self._by_source.get((run.info.run_id, source_of(run)))

    def _link_to(self, parent: Manifest) -> str:
        synced, name = self.checkpoints[parent.id], escape_markdown(parent.name[-200:])
        if synced.version:
            name = f"[{name}](#/models/{quote(self.name)}/versions/{synced.version.version})"
        return f"Parent: {name}, [its run](#/experiments/{self.experiment}/runs/{synced.run_id})."

    def _origin(self) -> str:
        """Say what the genesis was made from, with a link to an earlier study in this store."""
        if not (inherits := self.history.genesis.inherits):
            return "Made from public terminology alone."
        query = f"tags.`sponge.checkpoint` = '{inherits.checkpoint}'"
        study = "an earlier study"
        for version in self.client.search_model_versions(query, 1, ["creation_timestamp"]):
            page = f"#/models/{quote(version.name)}/versions/{version.version}"
            study = f"the earlier study [{escape_markdown(version.name)}]({page})"
        origin = f"Grown from the checkpoint {inherits.checkpoint} of {study}."
        if cause := self.history.stopped:
            return f"{origin} The study has stopped: {escape_markdown(cause)}."
        return origin

    def _mark_unmatched(self) -> Iterator[Discrepancy]:
        """Mark the versions and runs that the ledger lacks. As someone's work, they are kept."""
        marked = {_STATUS_TAG: _NOT_IN_LEDGER}
        for number, version in self.unmatched_versions.items():
            if (tags := _sponge_tags(version.tags)) != marked:
                yield Discrepancy(f"Version {number}", "the version", str(version.source), None)
                for key in tags:
                    self.client.delete_model_version_tag(self.name, number, key)
                self.client.set_model_version_tag(self.name, number, _STATUS_TAG, _NOT_IN_LEDGER)
        for run_id, run in self.unmatched_runs.items():
            tags = _sponge_tags(run.data.tags)
            if tags not in ({}, marked) and run.info.lifecycle_stage == "active":
                yield Discrepancy(f"Run '{run.info.run_name}'", "the run", run_id, None)
                for key in tags:
                    self.client.delete_tag(run_id, key)
                self.client.set_tag(run_id, _STATUS_TAG, _NOT_IN_LEDGER)

    def _sync_aliases(self) -> None:
        """Point `final` at a finished study's last checkpoint, and no alias at a withdrawn one."""
        history, client = self.history, self.client
        versions = {
            str(synced.version.version): synced.entry.checkpoint
            for synced in self.checkpoints.values()
            if synced.version and synced.entry.checkpoint
        }
        model = client.get_registered_model(self.name)
        aliases = {alias: str(number) for alias, number in model.aliases.items()}
        actual, last_set = aliases.pop(_FINAL_ALIAS, None), model.tags.get(_FINAL_TAG)
        latest = (number for number, manifest in versions.items() if manifest is history.latest)
        final = next(latest, None) if history.complete and not history.stopped else None
        if actual != final:
            if last_set not in (None, str(actual)):
                what = f"the alias {_FINAL_ALIAS}"
                self.discrepancies.append(Discrepancy(f"Model '{self.name}'", what, actual, final))
            if final:
                client.set_registered_model_alias(self.name, _FINAL_ALIAS, final)
            else:
                client.delete_registered_model_alias(self.name, _FINAL_ALIAS)
        if last_set != str(final):
            client.set_registered_model_tag(self.name, _FINAL_TAG, str(final))
        for alias, number in aliases.items():
            if number in versions and history.status_of(versions[number]) == "withdrawn":
                client.delete_registered_model_alias(self.name, alias)


def _sponge_tags(tags: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in tags.items() if key.startswith("sponge.")}


def _all_pages(search: Callable[..., PagedList[Item]], *args: Any, **kwargs: Any) -> Iterator[Item]:
    yield from (page := search(*args, **kwargs))
    while page.token:
        yield from (page := search(*args, **kwargs, page_token=page.token))
