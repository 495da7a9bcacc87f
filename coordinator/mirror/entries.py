"""What MLflow shows of the genesis and of each finished job. These are pure functions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from coordinator.registry.history import History
from coordinator.registry.records import FinishedJob
from protocol.manifest import Manifest
from protocol.results import Evaluation, Training

Metrics = dict[str, tuple[float, ...]]
"""Each metric's values, by step."""


@dataclass(frozen=True)
class RunEntry:
    key: str
    """The job's id, or the genesis's."""
    name: str
    ended: datetime
    seconds: float
    parent: Manifest | None
    made: Manifest | None
    tags: dict[str, str]
    params: dict[str, str]
    metrics: Metrics = field(default_factory=dict)
    parent_metrics: Metrics = field(default_factory=dict)
    """An evaluation's results, repeated on the run that made the checkpoint."""


def run_entries(history: History) -> list[RunEntry]:
    """In the ledger's order, so each comes after its parent."""
    genesis = history.genesis
    first = RunEntry(
        key=genesis.id,
        name="genesis",
        ended=history.times[genesis.id],
        seconds=0,
        parent=None,
        made=genesis,
        tags={"sponge.kind": "genesis", **checkpoint_tags(genesis)},
        params=_as_text({**genesis.settings, "seed": history.submission.study.seed}),
    )
    by_id = {one.id: one.manifest for one in history.made.values()}
    return [first, *(_job_entry(job, by_id[job.job.parent], history) for job in history.jobs)]


def checkpoint_tags(checkpoint: Manifest) -> dict[str, str]:
    tags = {
        "sponge.checkpoint": checkpoint.id,
        "sponge.weights": checkpoint.weights,
        "sponge.sequence": checkpoint.name,
        "sponge.method": checkpoint.method,
        "sponge.clinic": checkpoint.clinic,
        "sponge.parents": ",".join(checkpoint.parents),
    }
    return {key: value for key, value in tags.items() if value}


def _job_entry(finished: FinishedJob, parent: Manifest, history: History) -> RunEntry:
    job, outcome = finished.job, finished.result.outcome
    metrics: Metrics = {"bytes_pulled": (finished.pulled,), "bytes_pushed": (finished.pushed,)}
    tags = {"sponge.kind": job.kind, "sponge.clinic": job.clinic, "sponge.parents": job.parent}
    params = {**job.settings, "seed": job.seed, "clinic": job.clinic}
    made, repeated = None, {}
    if isinstance(outcome, Training):
        made, name = outcome.manifest, f"train {outcome.manifest.name}"
        tags |= checkpoint_tags(made)
        params["train_notes_rounded"] = made.train_notes
        metrics["loss"] = outcome.losses
        metrics |= {f"wins/subnetwork_{n}": (share,) for n, share in enumerate(outcome.wins)}
    else:
        name = f"evaluate {parent.name} at {job.clinic}"
        tags["sponge.reading"] = outcome.best
        metrics |= _evaluation_metrics(outcome)
        repeated = {f"{job.clinic}/{key}": value for key, value in _headline(outcome).items()}
    return RunEntry(
        key=job.id,
        name=name,
        ended=history.times[job.id],
        seconds=finished.result.seconds,
        parent=parent,
        made=made,
        tags=tags,
        params=_as_text(params),
        metrics=metrics,
        parent_metrics=repeated,
    )


def _headline(evaluation: Evaluation) -> Metrics:
    chosen = evaluation.chosen("test")
    values = chosen.metrics if chosen else {}
    return {name: (value,) for name, value in values.items() if value is not None}


def _evaluation_metrics(evaluation: Evaluation) -> Metrics:
    return _headline(evaluation) | {
        f"{score.split}/{score.reading}/{name}": (value,)
        for score in evaluation.scores
        for name, value in score.metrics.items()
        if value is not None
    }


def _as_text(params: Mapping[str, object]) -> dict[str, str]:
    return {key: str(value) for key, value in params.items()}
