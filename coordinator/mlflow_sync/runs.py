"""Brings one MLflow run, and its model version if it has one, up to date with the ledger."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag
from mlflow.entities.model_registry import ModelVersion

from coordinator.mlflow_sync.artifacts import CARD, MODEL, PICTURE, Artifacts, as_description
from coordinator.mlflow_sync.entries import LONGEST_TAG, Discrepancy, RunEntry, differences
from protocol.records import sha256, short_id

KEY_TAG, NOTE_TAG = "sponge.key", "mlflow.note.content"

_REVISION_TAG = "sponge.revision"
"""Digests of the values that change during a study: as last written, or with `?` as announced."""
_FOREIGN_TAG = "sponge.not_in_ledger"
"""Names the metrics and parameters that someone added, which MLflow cannot delete."""


@dataclass
class RunSync:
    """Makes a run match its `RunEntry`, and collects the changes that someone else made to it."""

    client: MlflowClient
    model_name: str
    entry: RunEntry
    run: Run
    version: ModelVersion | None
    note: str
    """The model card, or for an evaluation the link to its checkpoint."""
    parent_run: str | None
    artifacts: Artifacts | None
    thorough: bool
    """Whether to check a run that seems up to date, and to remove tags that are not Sponge's."""

    def __post_init__(self) -> None:
        self.run_id = self.run.info.run_id
        self._revision = self.run.data.tags.get(_REVISION_TAG)
        self._written = set((self._revision or "").split())
        self._finished = self.run.info.status == "FINISHED"
        self._ended_ms = round(self.entry.ended.timestamp() * 1000)
        self._title = f"Run '{self.entry.name}'"
        self._params = {key: str(value) for key, value in self.entry.params.items()}
        self._discrepancies: list[Discrepancy] = []

    def sync(self) -> list[Discrepancy]:
        """Write what is missing or wrong. Return the differences that new entries don't explain."""
        entry, note = self.entry, self.note
        changing = (*entry.status.values(), note, as_description(note), self.parent_run)
        revision = " ".join(map(_digest, (*changing, str(sorted(entry.scores)))))
        stale = revision != self._revision or not self._finished
        if not (stale or self.thorough):
            return []
        if self.run.info.lifecycle_stage != "active":
            self._discrepancies.append(Discrepancy(self._title, "the run", None, entry.name))
            self.client.restore_run(self.run_id)
            self.run = self.client.get_run(self.run_id)
        if stale and self._revision is not None:
            # If this sync is cut off, the next must not take its values for someone else's.
            announced = self._written | {f"?{digest}" for digest in revision.split()}
            self.client.set_tag(self.run_id, _REVISION_TAG, " ".join(sorted(announced)))
        self._sync_run_tags()
        self._sync_metrics_and_params()
        if self.thorough:
            self._mark_foreign_values()
        if self.artifacts:
            self._sync_artifacts(self.artifacts)
            self._sync_version()
        if stale:
            self.client.set_tag(self.run_id, _REVISION_TAG, revision)
            self.client.set_terminated(self.run_id, "FINISHED", self._ended_ms)
        return self._discrepancies

    def _report(self, where: str, what: str, actual: str | None, expected: str | None) -> None:
        """Note a discrepancy, unless the run is still being written for the first time."""
        if self._revision is not None or self._finished:
            self._discrepancies.append(Discrepancy(where, what, actual, expected))

    def _sponge_wrote(self, value: str | None) -> bool:
        return self._revision is None or (value is not None and self._is_recorded(_digest(value)))

    def _is_recorded(self, digest: str) -> bool:
        return digest in self._written or f"?{digest}" in self._written

    def _sync_run_tags(self) -> None:
        fixed = {KEY_TAG: self.entry.key, "mlflow.runName": self.entry.name, **self.entry.tags}
        links = {NOTE_TAG: as_description(self.note), "mlflow.parentRunId": self.parent_run}
        changing = self.entry.status | {key: value for key, value in links.items() if value}
        actual = {
            key: value
            for key, value in self.run.data.tags.items()
            if key not in (_REVISION_TAG, _FOREIGN_TAG)
            and (key in fixed or key in links or not key.startswith("mlflow."))
        }
        delete = partial(self.client.delete_tag, self.run_id)
        if to_set := self._compare_tags(self._title, actual, fixed, changing, delete):
            self.client.log_batch(self.run_id, tags=[RunTag(*pair) for pair in to_set.items()])

    def _compare_tags(
        self,
        where: str,
        actual: Mapping[str, str],
        fixed: Mapping[str, str],
        changing: Mapping[str, str],
        delete: Callable[[str], None],
    ) -> dict[str, str]:
        """Report wrong tags, delete those that do not belong, and return those that must be set."""
        to_set = {}
        for key, value, expected in differences(actual, {**fixed, **changing}):
            if expected is not None:
                to_set[key] = expected
            elif self.thorough or key.startswith("sponge."):
                delete(key)
            else:
                continue
            # A run that an earlier Sponge wrote lacks some tags, and has no revision.
            never_written = self._revision is None and value is None
            if not (self._sponge_wrote(value) if key in changing else never_written):
                self._report(where, f"the tag {key}", value, expected)
        return to_set

    def _sync_metrics_and_params(self) -> None:
        entry, data, points = self.entry, self.run.data, []
        for key, values in (entry.metrics | entry.scores).items():
            if key not in data.metrics:
                points += [Metric(key, v, self._ended_ms, step) for step, v in enumerate(values)]
            elif (actual := data.metrics[key]) != values[-1]:
                self._report(self._title, f"the metric {key}", str(actual), str(values[-1]))
                # MLflow shows the value with the highest step, and of those the latest.
                logged = self.client.get_metric_history(self.run_id, key)
                step, last_ms = max((point.step, point.timestamp) for point in logged)
                later_ms = max(last_ms + 1, round(time.time() * 1e3))
                points.append(Metric(key, values[-1], later_ms, step))
        params = [Param(key, v) for key, v in self._params.items() if key not in data.params]
        if points or params:
            self.client.log_batch(self.run_id, points, params)

    def _mark_foreign_values(self) -> None:
        """Report once each metric or parameter that someone added, and name it in a tag."""
        entry, data = self.entry, self.run.data
        foreign: dict[str, tuple[str, str | None]] = {}
        for key in data.metrics.keys() - {*entry.metrics, *entry.scores}:
            foreign[f"the metric {key}"] = (str(data.metrics[key]), None)
        for key, value, expected in differences(data.params, self._params):
            if value is not None:
                foreign[f"the parameter {key}"] = (value, expected)
        known = data.tags.get(_FOREIGN_TAG, "")
        if (names := "; ".join(sorted(foreign))[:LONGEST_TAG]) != known:
            for what in foreign.keys() - set(known.split("; ")):
                self._report(self._title, what, *foreign[what])
            self.client.set_tag(self.run_id, _FOREIGN_TAG, names)

    def _sync_artifacts(self, artifacts: Artifacts) -> None:
        to_write = {MODEL, CARD, PICTURE} if self._revision is None else set()
        if _digest(self.note) not in self._written:
            to_write.add(CARD)
        if artifacts.withdrawn and _digest("withdrawn") not in self._written:
            to_write.add(MODEL)
        if self.thorough and self._revision is not None:
            newly_withdrawn = MODEL in to_write
            for name, actual, expected in artifacts.changed_files(self.note):
                part = name.partition("/")[0]
                sponge_wrote = self._is_recorded(short_id(actual or ""))
                if not (newly_withdrawn if part == MODEL else sponge_wrote):
                    self._report(self._title, f"the file {name}", actual, expected)
                to_write.add(part)
        artifacts.write(to_write, self.note)

    def _sync_version(self) -> None:
        fixed = {key: value for key, value in self.entry.tags.items() if key != "sponge.kind"}
        status, description = self.entry.status, as_description(self.note)
        if self.version is None:
            self._report(self._title, "its model version", None, self.entry.name)
            source = source_of(self.run)
            self.version = self.client.create_model_version(
                self.model_name, source, self.run_id, fixed | status, description=description
            )
            return
        number = str(self.version.version)
        where = f"Version {number} ({fixed['sponge.sequence']})"
        delete = partial(self.client.delete_model_version_tag, self.model_name, number)
        for tag in self._compare_tags(where, self.version.tags, fixed, status, delete).items():
            self.client.set_model_version_tag(self.model_name, number, *tag)
        if (actual := self.version.description or None) != description:
            if not self._sponge_wrote(actual):
                self._report(where, "the description", actual, description)
            self.client.update_model_version(self.model_name, number, description)


def source_of(run: Run) -> str:
    """Return the address of the model among a run's artifacts."""
    return f"{run.info.artifact_uri}/{MODEL}"


def _digest(value: str | None) -> str:
    return short_id(sha256((value or "").encode()))
