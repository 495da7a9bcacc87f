"""One entry's run and model version, made to say what the ledger does."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag
from mlflow.entities.model_registry import ModelVersion

from coordinator.mlflow_sync.artifacts import CARD, MODEL, PICTURE, Artifacts
from coordinator.mlflow_sync.discrepancies import Discrepancy, differences
from coordinator.mlflow_sync.entries import RunEntry
from coordinator.mlflow_sync.model_card import shortened
from protocol.records import sha256, short_id

KEY, NOTE = "sponge.key", "mlflow.note.content"

_REVISION = "sponge.revision"
"""Digests of all that changes as a study goes on, as last written. It is itself written last."""
_FOREIGN = "sponge.not_in_ledger"
"""Names the metrics and parameters that someone added, which MLflow cannot delete."""


@dataclass
class Page:
    """Each call may be repeated. What differs only because the ledger grew is no finding."""

    client: MlflowClient
    model: str
    entry: RunEntry
    run: Run
    version: ModelVersion | None
    note: str
    """The model card, or for an evaluation the link to its checkpoint."""
    parent_run: str | None
    artifacts: Artifacts | None
    thorough: bool
    """Whether to check what seems up to date, and to take away tags that are not Sponge's."""
    findings: list[Discrepancy] = field(default_factory=list)

    def __post_init__(self) -> None:
        entry, stored = self.entry, self.run.data.tags.get(_REVISION)
        moving = (*entry.status.values(), self.note, shortened(self.note), self.parent_run)
        self._revision = " ".join(map(_mark, (*moving, str(sorted(entry.scores)))))
        self._written = set((stored or "").split())
        self._new = stored is None and self.run.info.status != "FINISHED"
        self._stale = stored != self._revision or self.run.info.status != "FINISHED"
        self._blank = stored is None
        self._id = self.run.info.run_id
        self._run_name = f"Run '{entry.name}'"

    def sync(self) -> None:
        if not (self._stale or self.thorough):
            return
        self._restore()
        self._sync_run_tags()
        self._sync_figures()
        if self.artifacts:
            self._sync_artifacts(self.artifacts)
            self._sync_version()
        if self._stale:
            self.client.set_tag(self._id, _REVISION, self._revision)
            self.client.set_terminated(self._id, "FINISHED", self._milliseconds)

    @property
    def _milliseconds(self) -> int:
        return round(self.entry.ended.timestamp() * 1000)

    def _found(
        self, where: str, what: str, found: str | None, expected: str | None, due: bool = False
    ) -> None:
        """`due` is whether the ledger's growth explains it."""
        if not (self._new or due):
            self.findings.append(Discrepancy(where, what, found, expected))

    def _was_ours(self, value: str | None) -> bool:
        return self._blank or (value is not None and _mark(value) in self._written)

    def _restore(self) -> None:
        if self.run.info.lifecycle_stage != "active":
            self.findings.append(Discrepancy(self._run_name, "the run", None, self.entry.name))
            self.client.restore_run(self._id)
            self.run = self.client.get_run(self._id)

    def _sync_run_tags(self) -> None:
        fixed = {KEY: self.entry.key, "mlflow.runName": self.entry.name, **self.entry.tags}
        links = {NOTE: shortened(self.note), "mlflow.parentRunId": self.parent_run}
        moving = self.entry.status | {key: value for key, value in links.items() if value}
        found = {
            key: value
            for key, value in self.run.data.tags.items()
            if key not in (_REVISION, _FOREIGN)
            and (key in fixed or key in links or not key.startswith("mlflow."))
        }
        delete = partial(self.client.delete_tag, self._id)
        if wrong := self._sync_tags(self._run_name, found, fixed, moving, delete):
            self.client.log_batch(self._id, tags=[RunTag(*pair) for pair in wrong.items()])

    def _sync_tags(
        self,
        where: str,
        found: Mapping[str, str],
        fixed: Mapping[str, str],
        moving: Mapping[str, str],
        delete: Callable[[str], None],
    ) -> dict[str, str]:
        """Returns those that must be set."""
        wrong = {}
        for key, value, expected in differences(found, {**fixed, **moving}):
            if expected is not None:
                wrong[key] = expected
            elif self.thorough or key.startswith("sponge."):
                delete(key)
            else:
                continue
            # A mirror that an earlier Sponge wrote lacks tags, and has no revision.
            due = self._was_ours(value) if key in moving else self._blank and value is None
            self._found(where, f"the tag {key}", value, expected, due)
        return wrong

    def _sync_figures(self) -> None:
        entry, data, points = self.entry, self.run.data, []
        expected = entry.metrics | entry.scores
        for key, values in expected.items():
            if key not in data.metrics:
                points += [Metric(key, v, self._milliseconds, n) for n, v in enumerate(values)]
            elif data.metrics[key] != values[-1]:
                wrong, right = str(data.metrics[key]), str(values[-1])
                self._found(self._run_name, f"the metric {key}", wrong, right)
                # MLflow shows the value with the highest step, and of those the latest.
                step, then = max((p.step, p.timestamp) for p in self._history(key))
                points.append(
                    Metric(key, values[-1], max(then + 1, round(time.time() * 1e3)), step)
                )
        params = [
            Param(key, value) for key, value in entry.params.items() if key not in data.params
        ]
        if points or params:
            self.client.log_batch(self._id, points, params)
        foreign = {
            **{
                f"the metric {k}": (str(v), None)
                for k, v in data.metrics.items()
                if k not in expected
            },
            **{
                f"the parameter {key}": (value, right)
                for key, value, right in differences(data.params, entry.params)
                if value is not None
            },
        }
        known = data.tags.get(_FOREIGN, "")
        if self.thorough and (named := "; ".join(sorted(foreign))[:5000]) != known:
            for what in foreign.keys() - set(known.split("; ")):
                self._found(self._run_name, what, *foreign[what])
            self.client.set_tag(self._id, _FOREIGN, named)

    def _history(self, key: str) -> list[Metric]:
        return list(self.client.get_metric_history(self._id, key))

    def _sync_artifacts(self, artifacts: Artifacts) -> None:
        to_write = {MODEL, CARD, PICTURE} if self._blank else set()
        if _mark(self.note) not in self._written:
            to_write.add(CARD)
        if artifacts.withdrawn and _mark("withdrawn") not in self._written:
            to_write.add(MODEL)
        if self.thorough and not self._blank:
            model_is_due = MODEL in to_write
            for name, found, expected in artifacts.changes(self.note):
                part = name.partition("/")[0]
                due = model_is_due if part == MODEL else short_id(found or "") in self._written
                self._found(self._run_name, f"the file {name}", found, expected, due)
                to_write.add(part)
        if MODEL in to_write:
            artifacts.write_model()
        if CARD in to_write:
            artifacts.write_card(self.note)
        if PICTURE in to_write:
            artifacts.write_picture()

    def _sync_version(self) -> None:
        fixed = {key: value for key, value in self.entry.tags.items() if key != "sponge.kind"}
        status, description = self.entry.status, shortened(self.note)
        if self.version is None:
            self._found(self._run_name, "its model version", None, self.entry.name)
            self.version = self.client.create_model_version(
                self.model, source_of(self.run), self._id, fixed | status, description=description
            )
            return
        own = (self.model, str(self.version.version))
        where = f"Version {own[1]} ({fixed['sponge.sequence']})"
        delete = partial(self.client.delete_model_version_tag, *own)
        for key, value in self._sync_tags(where, self.version.tags, fixed, status, delete).items():
            self.client.set_model_version_tag(*own, key, value)
        if (found := self.version.description or None) != description:
            self._found(where, "the description", found, description, self._was_ours(found))
            self.client.update_model_version(*own, description)


def _mark(value: str | None) -> str:
    return short_id(sha256((value or "").encode()))


def source_of(run: Run) -> str:
    return f"{run.info.artifact_uri}/{MODEL}"
