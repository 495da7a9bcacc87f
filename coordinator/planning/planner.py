"""Which jobs a study has, and which are ready. These are pure functions."""

from collections.abc import Callable, Collection, Iterator, Mapping, Set
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, permutations
from typing import Literal, NamedTuple, Self

from protocol.checkpoints.manifest import Manifest
from protocol.jobs.offer import JobOffer
from protocol.study.amendments import Amendment
from protocol.study.job import Job, JobKind, job_seed
from protocol.study.schedule import DEFAULT_LAPS, DEFAULT_ROUNDS, POOL, Schedule
from protocol.study.sequences import (
    ClinicSequence,
    ancestors,
    contributors,
    is_average,
    members,
    sequence_name,
    turn_of,
)
from protocol.study.study import Evaluations, Study, Submission

CheckpointStatus = Literal["accepted", "unjudged", "held", "withdrawn"]


class StoredCheckpoint(NamedTuple):
    """A checkpoint, with the digests that would otherwise be worked out again and again."""

    manifest: Manifest
    id: str
    weights: str

    @classmethod
    def of(cls, manifest: Manifest) -> "StoredCheckpoint":
        return cls(manifest, manifest.id, manifest.weights)


class Task(NamedTuple):
    """A job as it can be named before its parent exists."""

    kind: JobKind
    parent: ClinicSequence
    clinic: str


@dataclass(frozen=True)
class Plan:
    turns: tuple[tuple[ClinicSequence, ...], ...]
    """For each schedule, each of its orders of turns."""
    clinics: tuple[str, ...]
    """Those that still take part."""
    dropped: frozenset[Task] = frozenset()
    """Evaluations that were skipped one by one."""
    held: frozenset[ClinicSequence] = frozenset()
    """The next turn after one of these trains on its parent."""
    withdrawn: frozenset[str] = frozenset()
    evaluations: Evaluations | None = None
    """With none, every clinic evaluates every checkpoint."""
    final: int | None = None
    """The first schedule that is not `local`."""

    analyses: tuple[str, ...] = ()
    pooled: bool = False

    @classmethod
    def of(cls, submission: Submission) -> Self:
        return cls.of_study(submission.study, submission.clinics)

    @classmethod
    def of_study(cls, study: Study, clinics: tuple[str, ...]) -> Self:
        return cls(
            tuple(_turns(study, one) for one in study.schedules),
            clinics,
            evaluations=study.evaluations,
            final=next((n for n, one in enumerate(study.schedules) if one.kind != "local"), None),
            analyses=study.analyses or (),
            pooled=study.schedule.kind == "pooled",
        )

    @cached_property
    def routes(self) -> tuple[tuple[ClinicSequence, ...], ...]:
        """For each schedule, the sequences at which it ends."""
        return tuple(tuple(self._parents(one)[-1] for one in orders) for orders in self.turns)

    @cached_property
    def sequences(self) -> list[ClinicSequence]:
        """The genesis, then each after its parents. Routes that start alike share checkpoints."""
        found: dict[ClinicSequence, None] = {(): None}
        for order in (order for orders in self.turns for order in orders):
            for turn, parent in zip(order, self._parents(order), strict=False):
                found |= dict.fromkeys((*parent, clinic) for clinic in members(turn))
                found[self._after(parent, turn)] = None
        return list(found)

    @cached_property
    def averages(self) -> list[ClinicSequence]:
        return list(filter(is_average, self.sequences))

    def _parents(self, order: ClinicSequence) -> list[ClinicSequence]:
        """What each turn trains on, and then where the order ends."""
        return list(accumulate(order, self._after, initial=tuple[str, ...]()))

    def _after(self, parent: ClinicSequence, turn: str) -> ClinicSequence:
        """A checkpoint that is held is left out."""
        kept = [clinic for clinic in members(turn) if (*parent, clinic) not in self.held]
        return (*parent, turn_of(kept)) if kept else parent

    def tasks(self, clinic: str | None = None) -> Iterator[Task]:
        """Of one clinic or of all, with training first."""
        clinics = {name for name in self.clinics if clinic in (None, name)}
        yield from (Task("train", s[:-1], s[-1]) for s in self.sequences[1:] if s[-1] in clinics)
        yield from (t for t in self._evaluations if clinic in (None, t.clinic))

    def judges(self, sequence: ClinicSequence, clinics: ClinicSequence) -> ClinicSequence:
        """Those of `clinics` that judge a checkpoint."""
        if self.evaluations is None or "all" in self.evaluations.everywhere:
            return tuple(name for name in clinics if name != sequence[-1])
        place = clinics.index(sequence[-1]) if sequence[-1] in clinics else len(clinics)
        return (*clinics[place + 1 :], *clinics[:place])[: self.evaluations.judges]

    def analyses_in(self, task: Task) -> bool:
        return bool(self.analyses) and (task.kind == "train" or task.parent in self._analysed)

    @cached_property
    def _analysed(self) -> set[ClinicSequence]:
        return self._named(self.analyses)

    def _named(self, names: Collection[str]) -> set[ClinicSequence]:
        finals = self.routes[self.final] if "final" in names and self.final is not None else ()
        return {
            *finals,
            *(s for s in self.sequences if "all" in names or sequence_name(s) in names),
        }

    @cached_property
    def _evaluations(self) -> list[Task]:
        everywhere = self._named(self.evaluations.everywhere if self.evaluations else ["all"])
        places = {
            s: set(self.clinics if s in everywhere or s in self._analysed else s[-1:])
            for s in self.sequences
        }
        for sequence in (s for s in self.sequences[1:] if not is_average(s)):
            for judged in (sequence, sequence[:-1]):
                places[judged].update(self.judges(sequence, self.clinics))
        clinics = [name for name in self.clinics if not (self.pooled and name == POOL)]
        tasks = (Task("evaluate", s, c) for s in places for c in clinics if c in places[s])
        return [task for task in tasks if task not in self.dropped]

    def amended(
        self, amendment: Amendment, made: Mapping[ClinicSequence, StoredCheckpoint]
    ) -> Self:
        """A skip or a move changes only what is not trained yet."""
        clinic, job, sequence = amendment.clinic, amendment.job, amendment.sequence
        if sequence:
            if (amendment.action == "hold") == (sequence in self.held):
                return self
            return replace(self, held=self.held ^ {sequence})._pruned(made)
        if clinic is None:
            return self
        if job is None:
            return replace(
                self,
                clinics=tuple(name for name in self.clinics if name != clinic),
                withdrawn=self.withdrawn | ({clinic} if amendment.action == "withdraw" else set()),
            )._pruned(made)
        parent = next(s for s, one in made.items() if one.id == job.parent)
        if job.kind == "evaluate":
            return replace(self, dropped=self.dropped | {Task("evaluate", parent, clinic)})

        def changed(order: ClinicSequence) -> ClinicSequence:
            for place, (turn, start) in enumerate(zip(order, self._parents(order), strict=False)):
                if start == parent and clinic in members(turn):
                    others = turn_of(name for name in members(turn) if name != clinic)
                    again = clinic if amendment.action == "later" else ""
                    return tuple(filter(None, (*order[:place], others, *order[place + 1 :], again)))
            return order

        return self._with_turns(changed)

    def _pruned(self, made: Collection[ClinicSequence]) -> Self:
        """Without the turns of withdrawn clinics, and those that a skipped one has yet to take."""

        def kept(order: ClinicSequence) -> ClinicSequence:
            turns: list[str] = []
            parent: ClinicSequence = ()
            is_past = True
            for turn in order:
                wanted = [name for name in members(turn) if name not in self.withdrawn]
                staying = [
                    c for c in wanted if c in self.clinics or (is_past and (*parent, c) in made)
                ]
                is_past = is_past and staying == wanted
                if staying:
                    turns.append(turn_of(staying))
                    parent = self._after(parent, turns[-1])
            return tuple(turns)

        return self._with_turns(kept)

    def _with_turns(self, change: Callable[[ClinicSequence], ClinicSequence]) -> Self:
        return replace(self, turns=tuple(tuple(map(change, orders)) for orders in self.turns))

    def waiting_behind(self, task: Task) -> set[str]:
        """The other clinics whose turn comes after the training `task`."""
        start = (*task.parent, task.clinic)
        ends = [end for routes in self.routes for end in routes if end[: len(start)] == start]
        return {name for end in ends for name in contributors(end[len(start) :])} - {task.clinic}


def checkpoint_status(
    sequence: ClinicSequence,
    withdrawn: Set[str],
    held: Set[ClinicSequence],
    unjudged: Set[ClinicSequence] = frozenset(),
) -> CheckpointStatus:
    """A withdrawal and a hold each reach all of a checkpoint's descendants."""
    if not withdrawn.isdisjoint(contributors(sequence)):
        return "withdrawn"
    if held and not held.isdisjoint(ancestors(sequence)):
        return "held"
    return "unjudged" if sequence in unjudged else "accepted"


def furthest(route: ClinicSequence, made: Collection[ClinicSequence]) -> ClinicSequence:
    """As much of `route` as has been trained."""
    return next(route[:n] for n in range(len(route), -1, -1) if route[:n] in made)


def ready_jobs(
    submission: Submission,
    plan: Plan,
    made: Mapping[ClinicSequence, StoredCheckpoint],
    finished: Collection[Task],
    unjudged: Collection[ClinicSequence] = (),
    clinic: str | None = None,
) -> list[JobOffer]:
    """The unfinished jobs whose parent exists, of one clinic or of all. Training awaits judges."""
    study, study_id = submission.study, submission.digest
    return [
        JobOffer(
            parent=parent.manifest,
            job=Job(
                study=study_id,
                kind=task.kind,
                clinic=task.clinic,
                parent=parent.id,
                settings=study.model,
                seed=job_seed(study.seed, parent.weights, task.clinic),
                analyse=plan.analyses_in(task),
            ),
        )
        for task in plan.tasks(clinic)
        if task not in finished
        and (parent := made.get(task.parent))
        and (task.kind == "evaluate" or task.parent not in unjudged)
    ]


def _turns(study: Study, schedule: Schedule) -> tuple[ClinicSequence, ...]:
    order = study.order_of(schedule)
    match schedule.kind:
        case "local":
            return tuple((clinic,) for clinic in order)
        case "ring":
            return (order * (schedule.laps or DEFAULT_LAPS),)
        case "all_orders":
            fixed = bool(schedule.first)
            return tuple((*order[:fixed], *rest) for rest in permutations(order[fixed:]))
        case "fedavg" | "fedprox":
            return ((turn_of(order),) * (schedule.rounds or DEFAULT_ROUNDS),)
    return (order,)
