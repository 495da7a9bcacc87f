"""Brings MLflow up to the ledger. It can be stopped anywhere and run again."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, ViewType
from mlflow.store.entities import PagedList

from coordinator.mirror.entries import Metrics, RunEntry, checkpoint_tags, run_entries
from coordinator.mirror.store import EmbeddedStore
from coordinator.registry.history import History
from protocol.manifest import Manifest
from protocol.records import short

Item = TypeVar("Item")

FINAL_ALIAS = "final"

_LONGEST_TAG = 5000


def sync_embedded(folder: Path, histories: Iterable[History]) -> None:
    folder.mkdir(exist_ok=True)
    store = EmbeddedStore(folder)
    with FileLock(folder / ".lock"):
        client = store.client()
        for history in histories:
            Mirror(client, history, store.artifacts).sync()


def sync_server(url: str, histories: Iterable[History]) -> None:
    # MLflow would retry a server that is down for minutes. The next sync is retry enough.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    client = MlflowClient(tracking_uri=url, registry_uri=url)
    for history in histories:
        Mirror(client, history, None).sync()


class Mirror:
    def __init__(self, client: MlflowClient, history: History, artifacts: str | None) -> None:
        self.client = client
        self.history = history
        self.name = history.submission.study.slug
        self.experiment = self._experiment(artifacts)
        runs = _all_pages(
            lambda token: client.search_runs(
                [self.experiment], run_view_type=ViewType.ALL, page_token=token
            )
        )
        self.runs = {run.data.tags.get("sponge.key"): run for run in runs}
        named = f"name = '{self.name}'"
        if not client.search_registered_models(named):
            client.create_registered_model(self.name, description="A version for each checkpoint.")
        versions = _all_pages(lambda token: client.search_model_versions(named, page_token=token))
        self.versions = {one.tags.get("sponge.checkpoint"): str(one.version) for one in versions}
        self.makers: dict[str, Run] = {}
        """The run that made each checkpoint."""

    def sync(self) -> None:
        for entry in run_entries(self.history):
            run = self.runs.get(entry.key) or self._start(entry)
            if entry.made:
                self.makers[entry.made.id] = run
            if run.info.status != "FINISHED":
                self._fill(run, entry)
        if changes := " ".join(map(str, self.history.changes))[:_LONGEST_TAG]:
            self.client.set_experiment_tag(self.experiment, "mlflow.note.content", changes)
        if self.history.complete and (final := self.versions.get(self.history.latest.id)):
            self.client.set_registered_model_alias(self.name, FINAL_ALIAS, final)

    def _experiment(self, artifacts: str | None) -> str:
        if found := self.client.get_experiment_by_name(self.name):
            return str(found.experiment_id)
        # Without its kind, MLflow's pages open on traces of language models, and not on runs.
        tags = {
            "sponge.study": self.history.submission.digest,
            "mlflow.experimentKind": "custom_model_development",
        }
        return self.client.create_experiment(self.name, artifacts, tags)

    def _start(self, entry: RunEntry) -> Run:
        tags = {"sponge.key": entry.key, **entry.tags}
        if entry.parent:
            tags["mlflow.parentRunId"] = self.makers[entry.parent.id].info.run_id
            tags["mlflow.note.content"] = self._link_to(entry.parent)
        started = _milliseconds(entry) - round(entry.seconds * 1000)
        return self.client.create_run(self.experiment, started, tags, entry.name)

    def _fill(self, run: Run, entry: RunEntry) -> None:
        """Each call here may be repeated. The run is marked as finished only after them all."""
        run_id, time = run.info.run_id, _milliseconds(entry)
        params = [Param(key, value) for key, value in entry.params.items()]
        self.client.log_batch(run_id, _metrics(entry.metrics, time), params)
        if entry.parent and entry.parent_metrics:
            maker = self.makers[entry.parent.id].info
            if maker.lifecycle_stage == "active":
                self.client.log_batch(maker.run_id, _metrics(entry.parent_metrics, time))
        if entry.made:
            self.client.log_text(
                run_id, entry.made.canonical().decode(), "checkpoint/manifest.json"
            )
            if entry.made.id not in self.versions:
                self._register(entry.made, entry.parent, run)
        self.client.set_terminated(run_id, "FINISHED", time)

    def _register(self, checkpoint: Manifest, parent: Manifest | None, run: Run) -> None:
        origin = self._link_to(parent) if parent else "Made from public terminology alone."
        version = self.client.create_model_version(
            self.name,
            f"{run.info.artifact_uri}/checkpoint",
            run.info.run_id,
            checkpoint_tags(checkpoint),
            description=f"Checkpoint {checkpoint.name} ({short(checkpoint.id)}). {origin}",
        )
        self.versions[checkpoint.id] = str(version.version)

    def _link_to(self, parent: Manifest) -> str:
        run = f"#/experiments/{self.experiment}/runs/{self.makers[parent.id].info.run_id}"
        link = f"Parent: [{parent.name}]({run})"
        if version := self.versions.get(parent.id):
            link += f", [version {version}](#/models/{quote(self.name)}/versions/{version})"
        return f"{link}."


def _milliseconds(entry: RunEntry) -> int:
    return round(entry.ended.timestamp() * 1000)


def _metrics(metrics: Metrics, time: int) -> list[Metric]:
    return [
        Metric(key, value, time, step)
        for key, values in metrics.items()
        for step, value in enumerate(values)
    ]


def _all_pages(page: Callable[[str | None], PagedList[Item]]) -> Iterator[Item]:
    token = None
    while True:
        items = page(token)
        yield from items
        if not (token := items.token):
            return
