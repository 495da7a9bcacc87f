"""What MLflow must show of the genesis, each job and each average, and how a copy can differ."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from coordinator.planning.events import FinishedJob
from coordinator.planning.history import History
from protocol.checkpoints.manifest import Manifest
from protocol.jobs.results import Evaluation, Score, Training
from protocol.signing.signatures import Release
from protocol.study.sequences import contributors, is_average

Metrics = dict[str, tuple[float, ...]]
"""Each metric's values, by step."""
Difference = tuple[str, str | None, str | None]

LONGEST_TAG = 5000
_LONGEST_SHOWN = 140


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
    params: dict[str, object]
    status: dict[str, str]
    """The tags that change as the study goes on."""
    metrics: Metrics = field(default_factory=dict)
    scores: Metrics = field(default_factory=dict)
    """The test scores of `checkpoint` at each clinic so far."""


@dataclass(frozen=True)
class Discrepancy:
    """A change made in MLflow. `found` is None for a deletion, and `expected` for an addition."""

    where: str
    """The run, version, model or experiment that was changed."""
    what: str
    found: str | None
    expected: str | None

    def __str__(self) -> str:
        if self.found is None:
            return f"{self.where}: {self.what} was deleted."
        if self.expected is None:
            ellipsis = "…" if len(self.found) > _LONGEST_SHOWN else ""
            shown = self.found[:_LONGEST_SHOWN] + ellipsis
            return f"{self.where}: {self.what} was added, as {shown!r}."
        if max(len(self.found), len(self.expected)) > _LONGEST_SHOWN:
            return f"{self.where}: {self.what} was changed."
        return f"{self.where}: {self.what} was {self.found!r}, and should be {self.expected!r}."


def differences(actual: Mapping[str, str], expected: Mapping[str, str]) -> Iterator[Difference]:
    """Yield each key whose values differ, with its actual and expected values, or None for none."""
    for key in {**expected, **actual}:
        if actual.get(key) != expected.get(key):
            yield key, actual.get(key), expected.get(key)


def run_entries(history: History) -> list[RunEntry]:
    """Return a study's entries in the ledger's order, so that each comes after its parents."""
    by_id = {stored.id: stored.manifest for stored in history.stored.values()}
    averages = [manifest for manifest in by_id.values() if is_average(manifest.sequence)]
    # The key is the checkpoint's id, or for an evaluation the job's.
    entries = {history.genesis.id: _jobless_entry(history.genesis, (), history)}
    for finished in history.jobs:
        job, outcome = finished.job, finished.result.outcome
        key = outcome.manifest.id if isinstance(outcome, Training) else job.id
        entries[key] = _job_entry(finished, by_id[job.parent], history)
        if isinstance(outcome, Evaluation):
            entries[job.parent].scores.update(_metrics(outcome.best_score("test"), job.clinic))
        for average in averages:  # An average follows the last of its parents.
            if key in average.parents and entries.keys() >= set(average.parents):
                parents = tuple(by_id[parent] for parent in average.parents)
                entries[average.id] = _jobless_entry(average, parents, history)
    return list(entries.values())


def _jobless_entry(manifest: Manifest, parents: tuple[Manifest, ...], history: History) -> RunEntry:
    return RunEntry(
        key=manifest.id,
        name=(f"average {manifest.name}" if parents else "genesis")[:250],
        ended=history.times[manifest.id],
        seconds=0,
        parents=parents,
        checkpoint=manifest,
        tags={"sponge.kind": manifest.step, **_checkpoint_tags(manifest, history)},
        params={**manifest.settings, "seed": seed_of(manifest, history)},
        status={"sponge.status": history.status_of(manifest)},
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


def _job_entry(done: FinishedJob, parent: Manifest, history: History) -> RunEntry:
    job, outcome = done.job, done.result.outcome
    metrics: Metrics = {"bytes_pulled": (done.pulled,), "bytes_pushed": (done.pushed,)}
    tags = {"sponge.kind": job.kind, "sponge.clinic": job.clinic, "sponge.parents": job.parent}
    params: dict[str, object] = {**job.settings, "seed": job.seed, "clinic": job.clinic}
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
        metrics |= _metrics(outcome.best_score("test"))
        for score in outcome.scores:
            metrics |= _metrics(score, score.split, score.reading)
        clinics = contributors((*parent.sequence, job.clinic))
        stands = history.plan.withdrawn.isdisjoint(clinics) and not history.stopped
        status = "accepted" if stands else "withdrawn"
    return RunEntry(
        key=job.id,
        name=name[:250],
        ended=history.times[job.id],
        seconds=done.result.seconds,
        parents=(parent,),
        checkpoint=child,
        tags=tags,
        params=params,
        status={"sponge.status": status},
        metrics=metrics,
    )


def _metrics(score: Score | None, *prefix: str) -> Metrics:
    values = score.metrics if score else {}
    return {"/".join((*prefix, name)): (v,) for name, v in values.items() if v is not None}
