"""What MLflow shows of the genesis and of each finished job. These are pure functions."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from coordinator.registry.history import History
from coordinator.registry.records import FinishedJob
from protocol.manifest import Manifest
from protocol.release import Release
from protocol.results import Evaluation, Training

Metrics = dict[str, tuple[float, ...]]
"""Each metric's values, by step."""

_LONGEST_TAG = 5000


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
    status: dict[str, str]
    """Tags that change as the study goes on."""
    metrics: Metrics = field(default_factory=dict)
    scores: Metrics = field(default_factory=dict)
    """Of the checkpoint that it made, at each clinic so far."""


def run_entries(history: History) -> list[RunEntry]:
    """In the ledger's order, so each comes after its parent."""
    scores: defaultdict[str, Metrics] = defaultdict(dict)
    for finished in history.jobs:
        if isinstance(outcome := finished.result.outcome, Evaluation):
            named = {f"{finished.job.clinic}/{key}": v for key, v in _headline(outcome).items()}
            scores[finished.job.parent] |= named
    genesis = history.genesis
    first = RunEntry(
        key=genesis.id,
        name="genesis",
        ended=history.times[genesis.id],
        seconds=0,
        parent=None,
        made=genesis,
        tags={"sponge.kind": "genesis", **_checkpoint_tags(genesis, history)},
        params=_as_text({**genesis.settings, "seed": seed_of(genesis, history)}),
        status=_status(genesis, history),
        scores=scores[genesis.id],
    )
    by_id = {one.id: one.manifest for one in history.made.values()}
    return [first, *(_job_entry(j, by_id[j.job.parent], history, scores) for j in history.jobs)]


def seed_of(checkpoint: Manifest, history: History) -> int:
    return checkpoint.job.seed if checkpoint.job else history.submission.study.seed


def _checkpoint_tags(checkpoint: Manifest, history: History) -> dict[str, str]:
    tags = {
        "sponge.checkpoint": checkpoint.id,
        "sponge.weights": checkpoint.weights,
        "sponge.sequence": checkpoint.name,
        "sponge.method": checkpoint.method,
        "sponge.clinic": checkpoint.clinic,
        "sponge.parents": ",".join(checkpoint.parents),
        "sponge.seed": str(seed_of(checkpoint, history)),
        "sponge.software": ", ".join(
            f"{name} {v}" for name, v in sorted(checkpoint.software.items())
        ),
        **{f"sponge.contributor.{clinic}": "true" for clinic in checkpoint.sequence},
        **_release_tags(history.releases.get(checkpoint.id)),
    }
    return {key: value[:_LONGEST_TAG] for key, value in tags.items() if value}


def _release_tags(release: Release | None) -> dict[str, str]:
    return {"sponge.release": str(release), "sponge.signer": release.signer} if release else {}


def _status(checkpoint: Manifest, history: History) -> dict[str, str]:
    return {"sponge.status": history.standing(checkpoint)}


def _job_entry(
    finished: FinishedJob, parent: Manifest, history: History, scores: Mapping[str, Metrics]
) -> RunEntry:
    job, outcome = finished.job, finished.result.outcome
    metrics: Metrics = {"bytes_pulled": (finished.pulled,), "bytes_pushed": (finished.pushed,)}
    tags = {"sponge.kind": job.kind, "sponge.clinic": job.clinic, "sponge.parents": job.parent}
    params = {**job.settings, "seed": job.seed, "clinic": job.clinic}
    if isinstance(outcome, Training):
        made, name = outcome.manifest, f"train {outcome.manifest.name}"
        tags |= _checkpoint_tags(made, history)
        params["train_notes_rounded"] = made.train_notes
        metrics |= {"loss": outcome.losses} if outcome.losses else {}
        metrics |= {f"wins/subnetwork_{n}": (share,) for n, share in enumerate(outcome.wins)}
        status = _status(made, history)
    else:
        made, name = None, f"evaluate {parent.name} at {job.clinic}"
        tags["sponge.reading"] = outcome.best
        tags |= _release_tags(history.releases.get(finished.result.digest))
        metrics |= _evaluation_metrics(outcome)
        gone = not history.plan.withdrawn.isdisjoint((*parent.sequence, job.clinic))
        status = {"sponge.status": "withdrawn" if gone else "accepted"}
    return RunEntry(
        key=job.id,
        name=name[:250],
        ended=history.times[job.id],
        seconds=finished.result.seconds,
        parent=parent,
        made=made,
        tags=tags,
        params=_as_text(params),
        status=status,
        metrics=metrics,
        scores=scores.get(made.id, {}) if made else {},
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
