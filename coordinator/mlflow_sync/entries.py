"""What MLflow shows of the genesis, each job and each average. These are pure functions."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from coordinator.planning.history import FinishedJob, History
from protocol.checkpoints.manifest import Manifest
from protocol.jobs.results import Evaluation, Training
from protocol.signing.release import Release
from protocol.study.sequences import contributors, is_average

Metrics = dict[str, tuple[float, ...]]
"""Each metric's values, by step."""

_LONGEST_TAG = 5000


@dataclass(frozen=True)
class RunEntry:
    key: str
    """The job's id, or that of the genesis or an average."""
    name: str
    ended: datetime
    seconds: float
    parents: tuple[Manifest, ...]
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
    by_id = {one.id: one.manifest for one in history.made.values()}
    entries = [_jobless_entry(history.genesis, (), history, scores)]
    averages = [one for one in by_id.values() if is_average(one.sequence)]
    entered = set[str]()
    for finished in history.jobs:
        entries.append(_job_entry(finished, by_id[finished.job.parent], history, scores))
        if averages and (made := entries[-1].made):
            entered.add(own := made.id)
            for average in (a for a in averages if own in a.parents and entered >= {*a.parents}):
                parents = tuple(by_id[parent] for parent in average.parents)
                entries.append(_jobless_entry(average, parents, history, scores))
    return entries


def _jobless_entry(
    made: Manifest, parents: tuple[Manifest, ...], history: History, scores: Mapping[str, Metrics]
) -> RunEntry:
    return RunEntry(
        key=made.id,
        name=(f"average {made.name}" if parents else "genesis")[:250],
        ended=history.times[made.id],
        seconds=0,
        parents=parents,
        made=made,
        tags={"sponge.kind": made.step, **_checkpoint_tags(made, history)},
        params=_as_text({**made.settings, "seed": seed_of(made, history)}),
        status=_status(made, history),
        scores=scores.get(made.id, {}),
    )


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
        "sponge.model_labelled": ",".join(checkpoint.model_labelled),
        "sponge.seed": str(seed_of(checkpoint, history)),
        "sponge.software": ", ".join(
            f"{name} {v}" for name, v in sorted(checkpoint.software.items())
        ),
        **{f"sponge.contributor.{clinic}": "true" for clinic in checkpoint.contributors},
        **_release_tags(history.releases.get(checkpoint.id)),
    }
    return {key: value[:_LONGEST_TAG] for key, value in tags.items() if value}


def _release_tags(release: Release | None) -> dict[str, str]:
    return {"sponge.release": str(release), "sponge.signer": release.signer} if release else {}


def _status(checkpoint: Manifest, history: History) -> dict[str, str]:
    return {"sponge.status": history.status_of(checkpoint)}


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
        gone = not history.plan.withdrawn.isdisjoint(contributors((*parent.sequence, job.clinic)))
        status = {"sponge.status": "withdrawn" if gone else "accepted"}
    return RunEntry(
        key=job.id,
        name=name[:250],
        ended=history.times[job.id],
        seconds=finished.result.seconds,
        parents=(parent,),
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
