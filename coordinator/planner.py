"""Which jobs a study has, and which are ready. These are pure functions."""

from collections.abc import Callable, Collection, Iterator, Mapping, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

from protocol.amendments import Amendment
from protocol.exchange import Offer
from protocol.jobs import Job, Kind, job_seed
from protocol.manifest import Manifest, sequence_name
from protocol.study import Evaluations, Schedule, Study, Submission

Sequence = tuple[str, ...]
Standing = Literal["accepted", "unjudged", "held", "withdrawn"]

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
    turns: tuple[tuple[Sequence, ...], ...]
    """For each schedule, each of its orders of clinics."""
    clinics: tuple[str, ...]
    """Those that still take part."""
    dropped: frozenset[Task] = frozenset()
    """Evaluations that were skipped one by one."""
    held: frozenset[Sequence] = frozenset()
    """The next turn after one of these trains on its parent."""
    withdrawn: frozenset[str] = frozenset()
    evaluations: Evaluations | None = None
    """With none, every clinic evaluates every checkpoint."""
    final: int | None = None
    """The first schedule that is not `local`."""

    @classmethod
    def of(cls, submission: Submission) -> Self:
        study = submission.study
        turns = tuple(_turns(study, one) for one in study.schedules)
        final = next((n for n, one in enumerate(study.schedules) if one.kind != "local"), None)
        return cls(turns, submission.clinics, evaluations=study.evaluations, final=final)

    @cached_property
    def routes(self) -> tuple[tuple[Sequence, ...], ...]:
        """For each schedule, the sequences at which it ends."""

        def end(order: Sequence) -> Sequence:
            return next((s for s in reversed(self._tried(order)) if s not in self.held), ())

        return tuple(tuple(map(end, orders)) for orders in self.turns)

    @cached_property
    def sequences(self) -> list[Sequence]:
        """The genesis, then each after its parent. Routes that start alike share checkpoints."""
        tried = (s for orders in self.turns for order in orders for s in self._tried(order))
        return list(dict.fromkeys([(), *tried]))

    def _tried(self, order: Sequence) -> list[Sequence]:
        """The checkpoint of each turn."""
        tried: list[Sequence] = []
        parent: Sequence = ()
        for clinic in order:
            tried.append(child := (*parent, clinic))
            parent = parent if child in self.held else child
        return tried

    def tasks(self, clinic: str | None = None) -> Iterator[Task]:
        """Of one clinic or of all, with training first."""
        clinics = {name for name in self.clinics if clinic in (None, name)}
        yield from (Task("train", s[:-1], s[-1]) for s in self.sequences[1:] if s[-1] in clinics)
        yield from (t for t in self._evaluations if clinic in (None, t.clinic))

    def judges(self, sequence: Sequence, clinics: Sequence) -> Sequence:
        """Those of `clinics` that judge a checkpoint."""
        if self.evaluations is None or "all" in self.evaluations.everywhere:
            return tuple(name for name in clinics if name != sequence[-1])
        place = clinics.index(sequence[-1]) if sequence[-1] in clinics else len(clinics)
        return (*clinics[place + 1 :], *clinics[:place])[: self.evaluations.judges]

    @cached_property
    def _evaluations(self) -> list[Task]:
        named = set(self.evaluations.everywhere if self.evaluations else ["all"])
        finals = self.routes[self.final] if "final" in named and self.final is not None else ()
        places = {
            s: set(self.clinics if named & {"all", sequence_name(s)} or s in finals else s[-1:])
            for s in self.sequences
        }
        for sequence in self.sequences[1:]:
            for judged in (sequence, sequence[:-1]):
                places[judged].update(self.judges(sequence, self.clinics))
        tasks = (Task("evaluate", s, c) for s in places for c in self.clinics if c in places[s])
        return [task for task in tasks if task not in self.dropped]

    def amended(self, amendment: Amendment, made: Mapping[Sequence, Made]) -> Self:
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

        def changed(order: Sequence) -> Sequence:
            if (*parent, clinic) not in (tried := self._tried(order)):
                return order
            place, again = tried.index((*parent, clinic)), amendment.action == "later"
            return (*order[:place], *order[place + 1 :], *([clinic] if again else []))

        return self._with_turns(changed)

    def _pruned(self, made: Collection[Sequence]) -> Self:
        """Without the turns of withdrawn clinics, and those that a skipped one has yet to take."""

        def kept(order: Sequence) -> Sequence:
            order = tuple(clinic for clinic in order if clinic not in self.withdrawn)
            for place, child in enumerate(self._tried(order)):
                if child[-1] not in self.clinics and child not in made:
                    return (*order[:place], *(c for c in order[place:] if c in self.clinics))
            return order

        return self._with_turns(kept)

    def _with_turns(self, change: Callable[[Sequence], Sequence]) -> Self:
        return replace(self, turns=tuple(tuple(map(change, orders)) for orders in self.turns))

    def waiting_behind(self, task: Task) -> set[str]:
        """The other clinics whose turn comes after the training `task`."""
        start = (*task.parent, task.clinic)
        ends = [end for routes in self.routes for end in routes if end[: len(start)] == start]
        return {name for end in ends for name in end[len(start) :]} - {task.clinic}


def standing(
    sequence: Sequence,
    withdrawn: Set[str],
    held: Set[Sequence],
    unjudged: Set[Sequence] = frozenset(),
) -> Standing:
    """A withdrawal and a hold each reach all of a checkpoint's descendants."""
    if not withdrawn.isdisjoint(sequence):
        return "withdrawn"
    if held and any(sequence[: n + 1] in held for n in range(len(sequence))):
        return "held"
    return "unjudged" if sequence in unjudged else "accepted"


def furthest(route: Sequence, made: Collection[Sequence]) -> Sequence:
    """As much of `route` as has been trained."""
    return next(route[:n] for n in range(len(route), -1, -1) if route[:n] in made)


def ready(
    submission: Submission,
    plan: Plan,
    made: Mapping[Sequence, Made],
    finished: Collection[Task],
    unjudged: Collection[Sequence] = (),
    clinic: str | None = None,
) -> list[Offer]:
    """The unfinished jobs whose parent exists, of one clinic or of all. Training awaits judges."""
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
        if task not in finished
        and (parent := made.get(task.parent))
        and (task.kind == "evaluate" or task.parent not in unjudged)
    ]


def _turns(study: Study, schedule: Schedule) -> tuple[Sequence, ...]:
    order = study.order_of(schedule)
    if schedule.kind == "local":
        return tuple((clinic,) for clinic in order)
    return (order * (schedule.laps or DEFAULT_LAPS) if schedule.kind == "ring" else order,)
