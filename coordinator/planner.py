"""Which jobs a study has, and which are ready. These are pure functions."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

from protocol.amendments import Amendment
from protocol.exchange import Offer
from protocol.jobs import Job, Kind, job_seed
from protocol.manifest import Manifest
from protocol.study import Schedule, Study, Submission

Sequence = tuple[str, ...]

DEFAULT_LAPS = 2


class Made(NamedTuple):
    """A checkpoint, with the digests that would otherwise be worked out again and again."""

    manifest: Manifest
    id: str
    weights: str

    @classmethod
    def of(cls, manifest: Manifest) -> "Made":
        return cls(manifest, manifest.id, manifest.weights)


class Task(NamedTuple):
    """A job as it can be named before its parent exists."""

    kind: Kind
    parent: Sequence
    clinic: str


@dataclass(frozen=True)
class Plan:
    routes: tuple[tuple[Sequence, ...], ...]
    """For each schedule, the sequences at which it ends."""
    clinics: tuple[str, ...]
    """Those that still take part."""
    dropped: frozenset[Task] = frozenset()
    """Evaluations that were skipped one by one."""

    @classmethod
    def of(cls, submission: Submission) -> Self:
        study = submission.study
        return cls(tuple(_routes(study, one) for one in study.schedules), submission.clinics)

    @cached_property
    def sequences(self) -> list[Sequence]:
        """The genesis, then each after its parent. Routes that start alike share checkpoints."""
        ends = [end for routes in self.routes for end in routes]
        return list(dict.fromkeys([(), *(end[: n + 1] for end in ends for n in range(len(end)))]))

    def tasks(self, clinic: str | None = None) -> Iterator[Task]:
        """Of one clinic or of all, with training first."""
        clinics = [name for name in self.clinics if clinic in (None, name)]
        yield from (Task("train", s[:-1], s[-1]) for s in self.sequences[1:] if s[-1] in clinics)
        evaluations = (Task("evaluate", s, name) for s in self.sequences for name in clinics)
        yield from (task for task in evaluations if task not in self.dropped)

    def amended(self, amendment: Amendment, made: Mapping[Sequence, Made]) -> Self:
        """Only what is not trained yet can change, so no checkpoint ever leaves the plan."""
        clinic, job = amendment.clinic, amendment.job
        if clinic is None:
            return self
        parent = next((s for s, one in made.items() if job and one.id == job.parent), ())
        if job and job.kind == "evaluate":
            return replace(self, dropped=self.dropped | {Task("evaluate", parent, clinic)})

        def changed(route: Sequence) -> Sequence:
            done = furthest(route, made)
            rest = route[len(done) :]
            if job is None:
                return (*done, *(name for name in rest if name != clinic))
            if (done, rest[:1]) != (parent, (clinic,)):
                return route
            return (*done, *rest[1:], *(rest[:1] if amendment.action == "later" else ()))

        return replace(
            self,
            routes=tuple(tuple(map(changed, routes)) for routes in self.routes),
            clinics=tuple(name for name in self.clinics if job or name != clinic),
        )

    def waiting_behind(self, task: Task) -> set[str]:
        """The other clinics whose turn comes after the training `task`."""
        start = (*task.parent, task.clinic)
        ends = [end for routes in self.routes for end in routes if end[: len(start)] == start]
        return {name for end in ends for name in end[len(start) :]} - {task.clinic}


def furthest(route: Sequence, made: Collection[Sequence]) -> Sequence:
    """As much of `route` as has been trained."""
    return next(route[:n] for n in range(len(route), -1, -1) if route[:n] in made)


def ready(
    submission: Submission,
    plan: Plan,
    made: Mapping[Sequence, Made],
    finished: Collection[Task],
    clinic: str | None = None,
) -> list[Offer]:
    """The unfinished jobs whose parent exists, of one clinic or of all."""
    study, study_id = submission.study, submission.digest
    return [
        Offer(
            parent=parent.manifest,
            job=Job(
                study=study_id,
                kind=task.kind,
                clinic=task.clinic,
                parent=parent.id,
                settings=study.model,
                seed=job_seed(study.seed, parent.weights, task.clinic),
            ),
        )
        for task in plan.tasks(clinic)
        if task not in finished and (parent := made.get(task.parent))
    ]


def _routes(study: Study, schedule: Schedule) -> tuple[Sequence, ...]:
    order = study.order_of(schedule)
    if schedule.kind == "local":
        return tuple((clinic,) for clinic in order)
    return (order * (schedule.laps or DEFAULT_LAPS) if schedule.kind == "ring" else order,)
