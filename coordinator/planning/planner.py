"""Decides which job runs next. `Plan` lists a study's jobs, and `ready_jobs` those that can start.

Terms:
- A *turn* is one clinic's training (`north`), or a round in which several train at once and their
  checkpoints are averaged (`north+south`). An *order* is a list of turns, each of which trains on
  the checkpoint of the turn before. A chain has one order, and `local` one for each clinic alone.
- A *sequence* names a checkpoint by the turns that led to it (`north/south`). The empty one is
  the *genesis*, the first checkpoint. Orders that start alike share their checkpoints.
- A *task* is a job whose parent checkpoint is named by sequence, as it may not exist yet.
- The *judges* of a checkpoint are other clinics, which score it and its parent. They *pass* it, or
  *hold* it as harmful, and the next turn then trains on its parent instead (see `judging.py`).

A task is ready once its parent exists. Unless judging is off, training and averaging also wait for
the judges of a trained parent. (`server/upkeep.py` times them out, and skips absent clinics.) Ready
jobs are listed training first, then evaluation, each in the order of `Plan.sequences`. Then:
- In a pilot, a node asks `server/job_queue.py`. It gets a training job if any study that is not
  paused has one for it, and else an evaluation. Among studies, the oldest comes first.
- In a simulation, `flower_app.py` goes down each study's list in turn, and sends each job whose
  clinic is idle, for as long as a worker is free.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, chain, permutations
from typing import NamedTuple, Self

from protocol.checkpoints.manifest import Manifest
from protocol.jobs.offer import JobOffer
from protocol.study.job import Job, JobKind, job_seed
from protocol.study.schedule import DEFAULT_LAPS, DEFAULT_ROUNDS, POOL, Schedule
from protocol.study.sequences import (
    ClinicSequence,
    clinics_of_turn,
    contributors,
    is_average,
    sequence_name,
    turn_of,
)
from protocol.study.study import Amendment, Evaluations, Study, Submission

Order = tuple[str, ...]
_GENESIS: ClinicSequence = ()


class StoredCheckpoint(NamedTuple):
    """A checkpoint's manifest with its two digests, which are slow to compute again."""

    manifest: Manifest
    id: str
    weights: str

    @classmethod
    def of(cls, manifest: Manifest) -> "StoredCheckpoint":
        """Compute the digests of `manifest`."""
        return cls(manifest, manifest.id, manifest.weights)


class Task(NamedTuple):
    """A planned job: `clinic` trains on, or evaluates, the checkpoint with sequence `parent`."""

    kind: JobKind
    parent: ClinicSequence
    clinic: str


def ready_jobs(
    submission: Submission,
    plan: "Plan",
    checkpoints: Mapping[ClinicSequence, StoredCheckpoint],
    finished: Collection[Task],
    unjudged: Collection[ClinicSequence] = (),
    clinic: str | None = None,
) -> Iterator[JobOffer]:
    """Yield the jobs that can start now, of one `clinic` or of all, in the order of the plan."""
    study, study_id = submission.study, submission.digest
    for task in plan.tasks(clinic):
        parent = checkpoints.get(task.parent)
        if parent is None or task in finished or (task.kind == "train" and task.parent in unjudged):
            continue
        job = Job(
            study=study_id,
            kind=task.kind,
            clinic=task.clinic,
            parent=parent.id,
            settings=study.model,
            seed=job_seed(study.seed, parent.weights, task.clinic),
            analyse=bool(plan.analyses) and (task.kind == "train" or task.parent in plan.analysed),
        )
        yield JobOffer(parent=parent.manifest, job=job)


@dataclass(frozen=True)
class Plan:
    """Every checkpoint and task that a study calls for, after the amendments made so far."""

    orders: tuple[tuple[Order, ...], ...]
    """The orders of each schedule: the study's own, then those that it is compared with."""
    clinics: tuple[str, ...]
    """The clinics that are neither skipped nor withdrawn."""
    evaluations: Evaluations | None
    """Which checkpoints are evaluated where. None means every checkpoint at every clinic."""
    final_schedule: int | None
    """The index of the first schedule that is not `local`. Its last checkpoints are `final`."""
    analyses: tuple[str, ...]
    pooled: bool
    skipped_evaluations: frozenset[Task] = frozenset()
    held: frozenset[ClinicSequence] = frozenset()
    withdrawn: frozenset[str] = frozenset()
    stopped: str | None = None
    """Why the genesis is withdrawn, if it is. No clinic and no turn is then left."""

    @classmethod
    def of(cls, submission: Submission) -> Self:
        """Plan a submitted study, with no amendments."""
        return cls.of_study(submission.study, submission.clinics)

    @classmethod
    def of_study(cls, study: Study, clinics: tuple[str, ...]) -> Self:
        """Plan a study whose `clinics` are listed in this order."""
        not_local = (i for i, schedule in enumerate(study.schedules) if schedule.kind != "local")
        return cls(
            tuple(_orders(study, schedule) for schedule in study.schedules),
            clinics,
            study.evaluations,
            final_schedule=next(not_local, None),
            analyses=study.analyses or (),
            pooled=study.schedule.kind == "pooled",
        )

    def tasks(self, clinic: str | None = None) -> Iterator[Task]:
        """Yield the tasks of one clinic or of all: first the training, then the evaluations."""
        trainers = {name for name in self.clinics if clinic in (None, name)}
        for *parent, last_turn in self.sequences[1:]:
            if last_turn in trainers:
                yield Task("train", tuple(parent), last_turn)
        yield from (task for task in self._evaluation_tasks if clinic in (None, task.clinic))

    @cached_property
    def sequences(self) -> list[ClinicSequence]:
        """Every planned checkpoint once: the genesis, then each order's, turn by turn."""
        sequences = [_GENESIS]
        for order in chain(*self.orders):
            for turn, parent in zip(order, self._starts(order), strict=False):
                sequences += [(*parent, clinic) for clinic in clinics_of_turn(turn)]
                sequences.append(self._after_turn(parent, turn))
        return list(dict.fromkeys(sequences))

    @cached_property
    def averages(self) -> list[ClinicSequence]:
        """The planned checkpoints that no clinic trains, since the coordinator averages them."""
        return list(filter(is_average, self.sequences))

    @cached_property
    def last_checkpoints(self) -> tuple[tuple[ClinicSequence, ...], ...]:
        """The last checkpoint of each order, grouped by schedule as `orders` is."""
        return tuple(tuple(self._starts(order)[-1] for order in orders) for orders in self.orders)

    @cached_property
    def analysed(self) -> set[ClinicSequence]:
        """The checkpoints whose evaluations include the further analyses."""
        return self._sequences_named(self.analyses)

    def judges(self, sequence: ClinicSequence, clinics: tuple[str, ...]) -> tuple[str, ...]:
        """Return a checkpoint's judges: all other `clinics`, or a few listed after its trainer."""
        if self.evaluations is None or "all" in self.evaluations.everywhere:
            return tuple(name for name in clinics if name != sequence[-1])
        place = clinics.index(sequence[-1]) if sequence[-1] in clinics else len(clinics)
        return (*clinics[place + 1 :], *clinics[:place])[: self.evaluations.judges]

    def waiting_behind(self, task: Task) -> set[str]:
        """Return the other clinics whose turns come after the training `task`."""
        start = (*task.parent, task.clinic)
        ends = [end for end in chain(*self.last_checkpoints) if end[: len(start)] == start]
        return {name for end in ends for name in contributors(end[len(start) :])} - {task.clinic}

    def amended(
        self, amendment: Amendment, checkpoints: Mapping[ClinicSequence, StoredCheckpoint]
    ) -> Self:
        """Return the plan after `amendment`. A skip or a move keeps the existing `checkpoints`."""
        clinic, job, sequence = amendment.clinic, amendment.job, amendment.sequence
        if amendment.is_stop:
            return replace(self, clinics=(), stopped=amendment.cause)._change_orders(lambda _: ())
        if sequence:  # Judges hold or pass a checkpoint, or an operator admits a held one.
            held = self.held | {sequence} if amendment.action == "hold" else self.held - {sequence}
            return self if held == self.held else replace(self, held=held)._prune(checkpoints)
        if clinic is None or amendment.action == "mark":  # A pause, a resumption or a doubt.
            return self
        if job is None:  # A clinic is skipped for good, or withdrawn.
            clinics = tuple(name for name in self.clinics if name != clinic)
            withdrawn = self.withdrawn | ({clinic} if amendment.action == "withdraw" else set())
            return replace(self, clinics=clinics, withdrawn=withdrawn)._prune(checkpoints)
        # One job is skipped, or a clinic's turn is moved to the end (`later`).
        parent = next(key for key, stored in checkpoints.items() if stored.id == job.parent)
        if job.kind == "evaluate":
            skipped = self.skipped_evaluations | {Task("evaluate", parent, clinic)}
            return replace(self, skipped_evaluations=skipped)

        def skip_or_move_turn(order: Order) -> Order:
            for place, (turn, start) in enumerate(zip(order, self._starts(order), strict=False)):
                if start == parent and clinic in clinics_of_turn(turn):
                    others = turn_of(name for name in clinics_of_turn(turn) if name != clinic)
                    last = clinic if amendment.action == "later" else ""
                    return tuple(filter(None, (*order[:place], others, *order[place + 1 :], last)))
            return order

        return self._change_orders(skip_or_move_turn)

    def _starts(self, order: Order) -> list[ClinicSequence]:
        """Return the checkpoint that each turn trains on, and then the order's last checkpoint."""
        return list(accumulate(order, self._after_turn, initial=_GENESIS))

    def _after_turn(self, parent: ClinicSequence, turn: str) -> ClinicSequence:
        """Return the checkpoint that a turn on `parent` leads to, leaving out any that is held."""
        kept = [clinic for clinic in clinics_of_turn(turn) if (*parent, clinic) not in self.held]
        return (*parent, turn_of(kept)) if kept else parent

    def _sequences_named(self, names: Collection[str]) -> set[ClinicSequence]:
        """Return the checkpoints that a study names by `all`, `final`, `genesis` or sequence."""
        named = {s for s in self.sequences if "all" in names or sequence_name(s) in names}
        if "final" in names and self.final_schedule is not None:
            named.update(self.last_checkpoints[self.final_schedule])
        return named

    @cached_property
    def _evaluation_tasks(self) -> list[Task]:
        """Each checkpoint's evaluations: at every clinic, or by its trainer and by judges."""
        names = self.evaluations.everywhere if self.evaluations else ["all"]
        everywhere = self._sequences_named(names) | self.analysed
        # `s[-1:]` is the trainer. For the genesis and for an average, it names no clinic.
        evaluators = {s: set(self.clinics if s in everywhere else s[-1:]) for s in self.sequences}
        for sequence in (s for s in self.sequences[1:] if not is_average(s)):
            for child_or_parent in (sequence, sequence[:-1]):
                evaluators[child_or_parent].update(self.judges(sequence, self.clinics))
        clinics = [name for name in self.clinics if not (self.pooled and name == POOL)]
        tasks = (Task("evaluate", s, c) for s in evaluators for c in clinics if c in evaluators[s])
        return [task for task in tasks if task not in self.skipped_evaluations]

    def _prune(self, checkpoints: Collection[ClinicSequence]) -> Self:
        """Drop all turns of withdrawn clinics, and the turns that skipped ones have yet to take."""

        def remaining_turns(order: Order) -> Order:
            turns: list[str] = []
            parent = _GENESIS
            is_past = True  # No turn is dropped yet, so the checkpoints so far may exist.
            for turn in order:
                wanted = [name for name in clinics_of_turn(turn) if name not in self.withdrawn]
                trained = [name for name in wanted if is_past and (*parent, name) in checkpoints]
                staying = [name for name in wanted if name in self.clinics or name in trained]
                is_past = is_past and staying == wanted
                if staying:
                    turns.append(turn_of(staying))
                    parent = self._after_turn(parent, turns[-1])
            return tuple(turns)

        return self._change_orders(remaining_turns)

    def _change_orders(self, change: Callable[[Order], Order]) -> Self:
        return replace(self, orders=tuple(tuple(map(change, orders)) for orders in self.orders))


def _orders(study: Study, schedule: Schedule) -> tuple[Order, ...]:
    """Return the orders of turns that a schedule stands for."""
    clinics = study.order_of(schedule)
    match schedule.kind:
        case "local":
            return tuple((clinic,) for clinic in clinics)
        case "ring":
            return (clinics * (schedule.laps or DEFAULT_LAPS),)
        case "all_orders":
            fixed = 1 if schedule.first else 0
            return tuple((*clinics[:fixed], *rest) for rest in permutations(clinics[fixed:]))
        case "fedavg" | "fedprox":
            return ((turn_of(clinics),) * (schedule.rounds or DEFAULT_ROUNDS),)
    return (clinics,)
