"""A study and all that has happened in it, up to one entry of the ledger."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Literal, Self

from coordinator import planner
from coordinator.planner import Made, Plan, Task
from coordinator.registry.ledger import Entry
from protocol.amendments import Amendment
from protocol.errors import RefusedError
from protocol.exchange import Offer
from protocol.jobs import Job
from protocol.manifest import Manifest
from protocol.records import Record
from protocol.results import Evaluation, Result, Score, Training
from protocol.study import Submission
from protocol.validation import suggestion


class FinishedJob(Record):
    format_version: Literal[1] = 1
    job: Job
    result: Result
    pulled: int
    """Bytes of manifest and files that went to the clinic."""
    pushed: int
    """Bytes of result and files that came back."""


@dataclass(frozen=True)
class History:
    submission: Submission
    plan: Plan
    made: dict[planner.Sequence, Made]
    finished: frozenset[Task]
    jobs: tuple[FinishedJob, ...]
    """In the ledger's order, as are the amendments."""
    amendments: tuple[Amendment, ...]
    times: dict[str, datetime]
    """When the ledger took in each job and each checkpoint, by id."""
    ledger_hash: str
    """Of the study's last entry."""
    _ready: dict[str | None, dict[str, Offer]] = field(
        default_factory=dict, init=False, compare=False, repr=False
    )

    @classmethod
    def begun(cls, submission: Submission, genesis: Manifest, entry: Entry) -> Self:
        return cls(
            submission=submission,
            plan=Plan.of(submission),
            made={(): Made.of(genesis)},
            finished=frozenset(),
            jobs=(),
            amendments=(),
            times={genesis.id: entry.time},
            ledger_hash=entry.digest,
        )

    def after(self, event: FinishedJob | Amendment, entry: Entry) -> Self:
        history = replace(self, ledger_hash=entry.digest)
        if isinstance(event, Amendment):
            plan = self.plan.amended(event, self.made)
            return replace(history, plan=plan, amendments=(*self.amendments, event))
        made, times = self.made, self.times | {event.result.job: entry.time}
        if isinstance(outcome := event.result.outcome, Training):
            made = made | {outcome.manifest.sequence: Made.of(outcome.manifest)}
            times[entry.checkpoint] = entry.time
        finished = self.finished | {self.task_of(event.job)}
        return replace(history, made=made, finished=finished, jobs=(*self.jobs, event), times=times)

    def task_of(self, job: Job) -> Task:
        parent = next(sequence for sequence, one in self.made.items() if one.id == job.parent)
        return Task(job.kind, parent, job.clinic)

    @cached_property
    def id(self) -> str:
        return self.submission.digest

    @property
    def name(self) -> str:
        return self.submission.study.name

    @property
    def genesis(self) -> Manifest:
        return self.made[()].manifest

    @cached_property
    def checkpoints(self) -> dict[planner.Sequence, Manifest]:
        """In the plan's order, whatever order they were finished in."""
        return {s: self.made[s].manifest for s in self.plan.sequences if s in self.made}

    @cached_property
    def files(self) -> frozenset[str]:
        """The digests of every checkpoint's manifest and files."""
        made = self.made.values()
        return frozenset(d for m in made for d in (m.id, *(f.sha256 for f in m.manifest.files)))

    @cached_property
    def results(self) -> dict[str, FinishedJob]:
        """By job id."""
        return {finished.result.job: finished for finished in self.jobs}

    @cached_property
    def trainings(self) -> dict[str, Training]:
        """By the id of the checkpoint that each made."""
        outcomes = (finished.result.outcome for finished in self.jobs)
        return {one.manifest.id: one for one in outcomes if isinstance(one, Training)}

    @cached_property
    def evaluations(self) -> dict[tuple[str, str], Evaluation]:
        """By checkpoint id and clinic."""
        return {
            (finished.job.parent, finished.job.clinic): finished.result.outcome
            for finished in self.jobs
            if isinstance(finished.result.outcome, Evaluation)
        }

    @cached_property
    def job_count(self) -> int:
        return len(self.jobs) + sum(task not in self.finished for task in self.plan.tasks())

    @cached_property
    def complete(self) -> bool:
        return all(task in self.finished for task in self.plan.tasks())

    @property
    def paused(self) -> bool:
        switches = [one.action for one in self.amendments if one.action in ("pause", "resume")]
        return switches[-1:] == ["pause"]

    @property
    def changes(self) -> tuple[Amendment, ...]:
        """Each skip, and each move to a later turn."""
        return tuple(one for one in self.amendments if one.clinic is not None)

    def ready(self, clinic: str | None = None) -> list[Offer]:
        return list(self.ready_by_id(clinic).values())

    def ready_by_id(self, clinic: str | None = None) -> dict[str, Offer]:
        if clinic not in self._ready:
            offers = planner.ready(self.submission, self.plan, self.made, self.finished, clinic)
            self._ready[clinic] = {offer.job.id: offer for offer in offers}
        return self._ready[clinic]

    @property
    def latest(self) -> Manifest:
        """The furthest checkpoint of the study's own schedule, not of one in `compare`."""
        reached = [planner.furthest(route, self.made) for route in self.plan.routes[0]]
        return self.made[max(reversed(reached), key=len)].manifest

    def find(self, ref: str) -> Manifest:
        """The checkpoint called `genesis` or `latest`, or with this sequence, id or id prefix."""
        named = {one.name: one for one in self.checkpoints.values()} | {"latest": self.latest}
        if ref in named:
            return named[ref]
        matches = [
            one for one in self.checkpoints.values() if ref and one.id.startswith(ref.lower())
        ]
        if len(matches) > 1:
            raise RefusedError(f"{len(matches)} checkpoints' ids start with '{ref}'. Type more.")
        if not matches:
            raise RefusedError(f"This run has no checkpoint '{ref}'. {suggestion(ref, named)}")
        return matches[0]

    def ancestry(self, checkpoint: Manifest) -> list[Manifest]:
        """From the genesis to `checkpoint`."""
        sequence = checkpoint.sequence
        return [self.checkpoints[sequence[:length]] for length in range(len(sequence) + 1)]

    def test_score(self, checkpoint: Manifest | None, clinic: str) -> Score | None:
        """Read in the way that did best on dev. None if it has not been evaluated there."""
        evaluation = checkpoint and self.evaluations.get((checkpoint.id, clinic))
        return evaluation.chosen("test") if evaluation else None

    def best_heads(self, checkpoint: Manifest) -> dict[str, str | None]:
        """For each clinic, the head that did best on its dev split. None stands for Hydra."""
        newest, evaluated = checkpoint.heads[-1].name, checkpoint.id
        return {
            clinic: {"own": clinic, "newest": newest, "hydra": None}[evaluation.best]
            for clinic in self.submission.clinics
            if (evaluation := self.evaluations.get((evaluated, clinic)))
        }


def study_named(histories: Collection[History], name: str | None) -> History:
    """The study with this name. If there is only one, the name may be left out."""
    named = {history.name: history for history in histories}
    if name and name in named:
        return named[name]
    if not named:
        raise RefusedError(
            "There is no study yet. The operator adds one with `sponge study submit`."
        )
    if name:
        raise RefusedError(f"There is no study '{name}'. {suggestion(name, named)}")
    if len(named) > 1:
        raise RefusedError(f"There are several studies. Name one with --study: {', '.join(named)}.")
    return next(iter(named.values()))
