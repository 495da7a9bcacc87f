"""Brings MLflow up to the ledger. It can be stopped anywhere and run again."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Run, ViewType
from mlflow.entities.model_registry import ModelVersion
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.store.entities import PagedList

from coordinator.mlflow_sync.artifacts import PICTURE, Artifacts
from coordinator.mlflow_sync.discrepancies import Discrepancy
from coordinator.mlflow_sync.entries import RunEntry, run_entries
from coordinator.mlflow_sync.experiment import Home
from coordinator.mlflow_sync.model_card import as_text, model_card
from coordinator.mlflow_sync.runs import KEY, Page, source_of
from coordinator.mlflow_sync.store import EmbeddedStore
from coordinator.planning.history import History
from protocol.checkpoints.manifest import Manifest
from protocol.checkpoints.store import FileStore

Item = TypeVar("Item")

_NOT_OURS = {"sponge.status": "not in the ledger"}


def sync(
    folder: Path, url: str | None, files: FileStore, histories: Iterable[History], thorough: bool
) -> list[Discrepancy]:
    """To the server at `url`, or else to the store in `folder`, which holds the lock for both."""
    # MLflow would retry a server that is down for minutes. The next sync is retry enough.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    folder.mkdir(exist_ok=True)
    store, findings = EmbeddedStore(folder), []
    with FileLock(folder / ".lock"):
        client = MlflowClient(url, url) if url else store.client()
        for history in histories:
            home = Home(client, history, None if url else store.artifacts)
            findings += Mirror(home, files, thorough).sync()
    return findings


class Mirror:
    def __init__(self, home: Home, files: FileStore, thorough: bool) -> None:
        self.home, self.client, self.history = home, home.client, home.history
        self.files = files
        self.thorough = thorough
        runs = _all_pages(
            lambda token: self.client.search_runs(
                [home.experiment], run_view_type=ViewType.ALL, page_token=token
            )
        )
        named = f"name = '{home.name}'"
        versions = _all_pages(lambda t: self.client.search_model_versions(named, page_token=t))
        self.unclaimed_runs = {run.info.run_id: run for run in runs}
        self.unclaimed_versions = {int(one.version): one for one in versions}
        # A version's run and source cannot be changed, so they, and no tag, say which it is.
        oldest_last = sorted(self.unclaimed_versions.items(), reverse=True)
        self._by_source = {(one.run_id, one.source): one for _, one in oldest_last}
        self._by_key = {
            run.data.tags.get(KEY): run
            for run in sorted(self.unclaimed_runs.values(), key=lambda r: bool(self._version_of(r)))
        }
        self.pages: dict[str, Page] = {}
        """Of each checkpoint, by id."""

    def sync(self) -> list[Discrepancy]:
        findings = list(self.home.findings)
        for entry in run_entries(self.history):
            page = self._page(entry)
            page.sync()
            findings += page.findings
            if entry.made:
                self.pages[entry.made.id] = page
        if self.thorough:
            findings += self._disown_strangers()
        versions = {
            str(page.version.version): page.entry.made
            for page in self.pages.values()
            if page.version and page.entry.made
        }
        return findings + self.home.sync(versions)

    def _page(self, entry: RunEntry) -> Page:
        run = self._by_key.get(entry.key) or self._start(entry)
        version, own, artifacts = self._version_of(run), run.info.run_id, None
        self.unclaimed_runs.pop(own, None)
        note = " ".join(map(self._link_to, entry.parents)) or _origin_of(self.history.genesis)
        if entry.made:
            self.unclaimed_versions.pop(int(version.version) if version else 0, None)
            picture = f"get-artifact?path={PICTURE}&run_uuid={own}"
            note = model_card(entry.made, self.history, note, picture)
            repository = get_artifact_repository(run.info.artifact_uri, self.client.tracking_uri)
            artifacts = Artifacts(repository, self.files, entry.made, self.history)
        parent = self.pages[entry.parents[0].id].run.info.run_id if entry.parents else None
        return Page(
            self.client, self.home.name, entry, run, version, note, parent, artifacts, self.thorough
        )

    def _version_of(self, run: Run) -> ModelVersion | None:
        return self._by_source.get((run.info.run_id, source_of(run)))

    def _start(self, entry: RunEntry) -> Run:
        started = round((entry.ended.timestamp() - entry.seconds) * 1000)
        return self.client.create_run(self.home.experiment, started, {KEY: entry.key}, entry.name)

    def _link_to(self, parent: Manifest) -> str:
        page, name = self.pages[parent.id], as_text(parent.name[-200:])
        run = f"[its run](#/experiments/{self.home.experiment}/runs/{page.run.info.run_id})"
        if page.version is None:
            return f"Parent: {name}, {run}."
        version = f"#/models/{quote(self.home.name)}/versions/{page.version.version}"
        return f"Parent: [{name}]({version}), {run}."

    def _disown_strangers(self) -> Iterator[Discrepancy]:
        """They are someone's work, so they are marked and not deleted."""
        for number, version in self.unclaimed_versions.items():
            if (claims := _claims(version.tags)) != _NOT_OURS:
                yield Discrepancy(f"Version {number}", "the version", str(version.source), None)
                own = (self.home.name, str(number))
                for key in claims:
                    self.client.delete_model_version_tag(*own, key)
                self.client.set_model_version_tag(*own, *next(iter(_NOT_OURS.items())))
        for own_id, run in self.unclaimed_runs.items():
            claims = _claims(run.data.tags)
            if claims not in ({}, _NOT_OURS) and run.info.lifecycle_stage == "active":
                yield Discrepancy(f"Run '{run.info.run_name}'", "the run", own_id, None)
                for key in claims:
                    self.client.delete_tag(own_id, key)
                self.client.set_tag(own_id, *next(iter(_NOT_OURS.items())))


def _origin_of(genesis: Manifest) -> str:
    if genesis.inherits:
        return f"Grown from the checkpoint {genesis.inherits.checkpoint} of an earlier study."
    return "Made from public terminology alone."


def _claims(tags: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in tags.items() if key.startswith("sponge.")}


def _all_pages(page: Callable[[str | None], PagedList[Item]]) -> Iterator[Item]:
    token = None
    while True:
        items = page(token)
        yield from items
        if not (token := items.token):
            return
