"""Works out from the ledger what MLflow must show of the genesis, each job and each average."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from coordinator.planning.history import FinishedJob, History
from protocol.checkpoints.manifest import Manifest
from protocol.jobs.results import Evaluation, Training
from protocol.signing.signatures import Release
from protocol.study.sequences import contributors, is_average

Metrics = dict[str, tuple[float, ...]]
"""Each metric's values, by step."""
_Scores = Mapping[str, Metrics]

LONGEST_TAG = 5000


@dataclass(frozen=True)
class RunEntry:
    """All that one MLflow run must hold."""

    key: str
    """The id of the job, the genesis or the average."""
    name: str
    ended: datetime
    seconds: float
    parents: tuple[Manifest, ...]
    checkpoint: Manifest | None
    tags: dict[str, str]
    params: dict[str, str]
    status: dict[str, str]
    """The tags that change as the study goes on."""
    metrics: Metrics = field(default_factory=dict)
    scores: Metrics = field(default_factory=dict)
    """The test scores of `checkpoint` at each clinic so far."""


def run_entries(history: History) -> list[RunEntry]:
    """Return a study's entries in the ledger's order, so that each comes after its parents."""
    scores: defaultdict[str, Metrics] = defaultdict(dict)
    for finished in history.jobs:
        if isinstance(outcome := finished.result.outcome, Evaluation):
            named = {f"{finished.job.clinic}/{key}": v for key, v in _test_metrics(outcome).items()}
            scores[finished.job.parent] |= named
    by_id = {signed.id: signed.manifest for signed in history.stored.values()}
    entries = [_jobless_entry(history.genesis, (), history, scores)]
    averages = [manifest for manifest in by_id.values() if is_average(manifest.sequence)]
    entered = set[str]()
    for finished in history.jobs:
        entries.append(_job_entry(finished, by_id[finished.job.parent], history, scores))
        if averages and (child := entries[-1].checkpoint):
            entered.add(child.id)  # An average follows the last of its parents.
            for average in averages:
                if child.id in average.parents and entered.issuperset(average.parents):
                    parents = tuple(by_id[parent] for parent in average.parents)
                    entries.append(_jobless_entry(average, parents, history, scores))
    return entries


def _jobless_entry(
    manifest: Manifest, parents: tuple[Manifest, ...], history: History, scores: _Scores
) -> RunEntry:
    return RunEntry(
        key=manifest.id,
        name=(f"average {manifest.name}" if parents else "genesis")[:250],
        ended=history.times[manifest.id],
        seconds=0,
        parents=parents,
        checkpoint=manifest,
        tags={"sponge.kind": manifest.step, **_checkpoint_tags(manifest, history)},
        params=_as_text({**manifest.settings, "seed": seed_of(manifest, history)}),
        status={"sponge.status": history.status_of(manifest)},
        scores=scores.get(manifest.id, {}),
    )


def seed_of(checkpoint: Manifest, history: History) -> int:
    """Return the seed of the checkpoint's job, or the study's seed if no job trained it."""
    return checkpoint.job.seed if checkpoint.job else history.submission.study.seed


def software_of(checkpoint: Manifest) -> str:
    """List the versions of the software that wrote the checkpoint."""
    return ", ".join(f"{name} {version}" for name, version in sorted(checkpoint.software.items()))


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
        "sponge.software": software_of(checkpoint),
        **{f"sponge.contributor.{clinic}": "true" for clinic in checkpoint.contributors},
        **_release_tags(history.releases.get(checkpoint.id)),
    }
    return {key: value[:LONGEST_TAG] for key, value in tags.items() if value}


def _release_tags(release: Release | None) -> dict[str, str]:
    return {"sponge.release": str(release), "sponge.signer": release.signer} if release else {}


def _job_entry(done: FinishedJob, parent: Manifest, history: History, scores: _Scores) -> RunEntry:
    job, outcome = done.job, done.result.outcome
    metrics: Metrics = {"bytes_pulled": (done.pulled,), "bytes_pushed": (done.pushed,)}
    tags = {"sponge.kind": job.kind, "sponge.clinic": job.clinic, "sponge.parents": job.parent}
    params = {**job.settings, "seed": job.seed, "clinic": job.clinic}
    if isinstance(outcome, Training):
        child, name = outcome.manifest, f"train {outcome.manifest.name}"
        tags |= _checkpoint_tags(child, history)
        params["train_notes_rounded"] = child.train_notes
        metrics |= {"loss": outcome.losses} if outcome.losses else {}
        metrics |= {f"wins/subnetwork_{n}": (share,) for n, share in enumerate(outcome.wins)}
        status: str = history.status_of(child)
    else:
        child, name = None, f"evaluate {parent.name} at {job.clinic}"
        tags["sponge.reading"] = outcome.best
        tags |= _release_tags(history.releases.get(done.result.digest))
        metrics |= _test_metrics(outcome) | _all_metrics(outcome)
        clinics = contributors((*parent.sequence, job.clinic))
        status = "accepted" if history.plan.withdrawn.isdisjoint(clinics) else "withdrawn"
    return RunEntry(
        key=job.id,
        name=name[:250],
        ended=history.times[job.id],
        seconds=done.result.seconds,
        parents=(parent,),
        checkpoint=child,
        tags=tags,
        params=_as_text(params),
        status={"sponge.status": status},
        metrics=metrics,
        scores=scores.get(child.id, {}) if child else {},
    )


def _test_metrics(evaluation: Evaluation) -> Metrics:
    chosen = evaluation.best_score("test")
    values = chosen.metrics if chosen else {}
    return {name: (value,) for name, value in values.items() if value is not None}


def _all_metrics(evaluation: Evaluation) -> Metrics:
    return {
        f"{score.split}/{score.reading}/{name}": (value,)
        for score in evaluation.scores
        for name, value in score.metrics.items()
        if value is not None
    }


def _as_text(params: Mapping[str, object]) -> dict[str, str]:
    return {key: str(value) for key, value in params.items()}
