"""A study and all that has happened in it, up to one entry of the ledger."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Literal, NamedTuple, Self

from coordinator.planning import planner
from coordinator.planning.planner import CheckpointStatus, Plan, StoredCheckpoint, Task
from protocol.checkpoints.manifest import Manifest
from protocol.config.validation import suggestion
from protocol.errors import RefusedError
from protocol.jobs.offer import JobOffer
from protocol.jobs.results import Calibration, Evaluation, Result, Score, Training
from protocol.records import Record
from protocol.signing.chain import SignedCheckpoint
from protocol.signing.ledger import LedgerEntry, Receipt
from protocol.signing.release import Release
from protocol.study.amendments import Amendment
from protocol.study.job import Job
from protocol.study.schedule import POOL
from protocol.study.sequences import ClinicSequence, ancestors, contributors, is_average, parents_of
from protocol.study.study import Submission


class FinishedJob(Record):
    format_version: Literal[1] = 1
    job: Job
    result: Result
    pulled: int
    """Bytes of manifest and files that went to the clinic."""
    pushed: int
    """Bytes of result and files that came back."""


class LedgerEvent(NamedTuple):
    entry: LedgerEntry
    receipt: Receipt | None
    """None for an entry of version 1."""
    record: Record


@dataclass(frozen=True)
class History:
    submission: Submission
    plan: Plan
    made: dict[ClinicSequence, StoredCheckpoint]
    """Every checkpoint, withdrawn or not."""
    origin: str
    """The hash of the study's first entry, which tells two runs of one study apart."""
    ledger_hash: str
    """Of its last entry."""
    finished: frozenset[Task] = frozenset()
    jobs: tuple[FinishedJob, ...] = ()
    """In the ledger's order, as are the amendments."""
    amendments: tuple[Amendment, ...] = ()
    times: dict[str, datetime] = field(default_factory=dict)
    """When the ledger took in each job and each checkpoint, by id."""
    releases: dict[str, Release] = field(default_factory=dict)
    """By the id of the checkpoint, or for an evaluation by the digest of its result."""
    entered: dict[str, LedgerEvent] = field(default_factory=dict)
    """The entry that vouches for each checkpoint, by id."""
    _ready: dict[str | None, dict[str, JobOffer]] = field(
        default_factory=dict, init=False, compare=False, repr=False
    )

    @classmethod
    def begun(cls, submission: Submission, genesis: Manifest, origin: str) -> Self:
        return cls(
            submission, Plan.of(submission), {(): StoredCheckpoint.of(genesis)}, origin, origin
        )

    def after(self, happenings: Iterable[LedgerEvent]) -> Self:
        """Everything is copied once, so a long ledger is best given in one call."""
        plan, made, finished = self.plan, dict(self.made), set(self.finished)
        jobs, amendments = list(self.jobs), list(self.amendments)
        times, releases, entered = dict(self.times), dict(self.releases), dict(self.entered)
        sequences = dict(self._sequences)
        for happening in happenings:
            entry, _, record = happening
            if isinstance(record, Amendment):
                plan = plan.amended(record, made)
                amendments.append(record)
            elif isinstance(record, Release):
                releases[entry.checkpoint if record.manifest else record.approval.subject] = record
            elif isinstance(record, FinishedJob):
                job, outcome = record.job, record.result.outcome
                jobs.append(record)
                times[record.result.job] = entry.time
                finished.add(Task(job.kind, sequences[job.parent], job.clinic))
                if isinstance(outcome, Training):
                    child = outcome.manifest
                    made[child.sequence] = StoredCheckpoint(child, entry.checkpoint, child.weights)
                    sequences[entry.checkpoint] = child.sequence
            elif isinstance(record, Manifest):
                made[record.sequence] = StoredCheckpoint.of(record)
                sequences[entry.checkpoint] = record.sequence
            if entry.event in ("study", "train", "average", "adopt"):
                times.setdefault(entry.checkpoint, entry.time)
                entered[entry.checkpoint] = happening
        return replace(
            self,
            plan=plan,
            made=made,
            ledger_hash=entry.digest,
            finished=frozenset(finished),
            jobs=tuple(jobs),
            amendments=tuple(amendments),
            times=times,
            releases=releases,
            entered=entered,
        )

    @cached_property
    def _sequences(self) -> dict[str, ClinicSequence]:
        return {one.id: sequence for sequence, one in self.made.items()}

    def task_of(self, job: Job) -> Task:
        return Task(job.kind, self._sequences[job.parent], job.clinic)

    @cached_property
    def id(self) -> str:
        return self.submission.digest

    @property
    def name(self) -> str:
        return self.submission.study.name

    @property
    def family(self) -> str:
        return self.submission.family

    @property
    def takes_turns(self) -> bool:
        """Whether its clinics train one after another, each for all its epochs."""
        return not (self.submission.study.schedule.averages or self.plan.pooled)

    @property
    def genesis(self) -> Manifest:
        return self.made[()].manifest

    @property
    def clinics(self) -> tuple[str, ...]:
        """All but those that were withdrawn. The node of a pooled study is none."""
        gone = self.plan.withdrawn | ({POOL} if self.plan.pooled else set())
        return tuple(name for name in self.submission.clinics if name not in gone)

    @property
    def model_labelled(self) -> list[str]:
        """The clinics that trained or tested on labels from a term model."""
        trained = {name for one in self.checkpoints.values() for name in one.model_labelled}
        tested = {clinic for (_, clinic), one in self.evaluations.items() if one.model_labelled}
        return sorted(trained | (tested & set(self.clinics)))

    @cached_property
    def every_checkpoint(self) -> dict[ClinicSequence, Manifest]:
        """In the plan's order, whatever order they were finished in. Then those that it left."""
        order = (*self.plan.sequences, *self.made)
        return {s: self.made[s].manifest for s in order if s in self.made}

    @cached_property
    def checkpoints(self) -> dict[ClinicSequence, Manifest]:
        """All but those that were withdrawn."""
        gone = self.plan.withdrawn
        every = self.every_checkpoint.items()
        return {s: one for s, one in every if not gone or gone.isdisjoint(contributors(s))}

    @cached_property
    def files(self) -> frozenset[str]:
        """The digests of all that is served. Of a withdrawn checkpoint that is its manifest."""
        files = (file.sha256 for one in self.checkpoints.values() for file in one.files)
        return frozenset((*self._sequences, *files))

    @cached_property
    def verdicts(self) -> dict[ClinicSequence, Amendment]:
        """The last word on each checkpoint: its judges', or an operator's."""
        return {one.sequence: one for one in self.amendments if one.sequence}

    @cached_property
    def unjudged(self) -> frozenset[ClinicSequence]:
        if not (judging := self.submission.study.judging) or not judging.enabled:
            return frozenset()
        trained = (s for s in self.plan.sequences[1:] if s in self.made and not is_average(s))
        return frozenset(trained) - set(self.verdicts)

    @cached_property
    def averages_due(self) -> list[ClinicSequence]:
        """Those whose parents are all trained and judged."""
        return [
            average
            for average in self.plan.averages
            if average not in self.made
            and all(one in self.made and one not in self.unjudged for one in parents_of(average))
        ]

    def status_of(self, checkpoint: Manifest) -> CheckpointStatus:
        plan = self.plan
        return planner.checkpoint_status(
            checkpoint.sequence, plan.withdrawn, plan.held, self.unjudged
        )

    @cached_property
    def results(self) -> dict[str, FinishedJob]:
        """By job id."""
        return {finished.result.job: finished for finished in self.jobs}

    @cached_property
    def trainings(self) -> dict[str, Training]:
        """By the id of the checkpoint that each made."""
        outcomes = (finished.result.outcome for finished in self.jobs)
        return {self.made[o.manifest.sequence].id: o for o in outcomes if isinstance(o, Training)}

    @cached_property
    def evaluations(self) -> dict[tuple[str, str], Evaluation]:
        """By checkpoint id and clinic. A withdrawn clinic's are left out."""
        return {
            (finished.job.parent, finished.job.clinic): finished.result.outcome
            for finished in self.jobs
            if isinstance(finished.result.outcome, Evaluation)
            and finished.job.clinic not in self.plan.withdrawn
        }

    @cached_property
    def job_count(self) -> int:
        return len(self.jobs) + sum(task not in self.finished for task in self.plan.tasks())

    @cached_property
    def complete(self) -> bool:
        done = all(task in self.finished for task in self.plan.tasks())
        return done and not (self.unjudged or self.averages_due)

    @property
    def paused(self) -> bool:
        switches = [one.action for one in self.amendments if one.action in ("pause", "resume")]
        return switches[-1:] == ["pause"]

    @cached_property
    def changes(self) -> tuple[Amendment, ...]:
        """All that did not go as planned: skips, moves, withdrawals, holds and absent judges."""
        held = {one.sequence for one in self.amendments if one.action == "hold"}
        return tuple(
            one
            for one in self.amendments
            if one.clinic and (one.action != "pass" or one.absent or one.sequence in held)
        )

    def ready(self, clinic: str | None = None) -> list[JobOffer]:
        return list(self.ready_by_id(clinic).values())

    def ready_by_id(self, clinic: str | None = None) -> dict[str, JobOffer]:
        if clinic not in self._ready:
            done = (self.made, self.finished, self.unjudged)
            offers = planner.ready_jobs(self.submission, self.plan, *done, clinic)
            self._ready[clinic] = {offer.job.id: offer for offer in offers}
        return self._ready[clinic]

    @cached_property
    def latest(self) -> Manifest:
        """The furthest accepted checkpoint of the study's own schedule, not of one in `compare`."""
        accepted = self.made.keys() - self.unjudged
        reached = [planner.furthest(route, accepted) for route in self.plan.routes[0]]
        return self.made[max(reversed(reached), key=len)].manifest

    def find(self, ref: str, withdrawn_too: bool = False) -> Manifest:
        """The checkpoint called `genesis` or `latest`, or with this sequence, id or id prefix."""
        named = {one.name: one for one in self.every_checkpoint.values()} | {"latest": self.latest}
        by_id = (m.manifest for m in self.made.values() if ref and m.id.startswith(ref.lower()))
        matches = [named[ref]] if ref in named else list(by_id)
        if len(matches) > 1:
            raise RefusedError(f"{len(matches)} checkpoints' ids start with '{ref}'. Type more.")
        if not matches:
            raise RefusedError(f"This run has no checkpoint '{ref}'. {suggestion(ref, named)}")
        gone = self.plan.withdrawn.intersection(contributors(matches[0].sequence))
        if gone and not withdrawn_too:
            raise RefusedError(
                f"The checkpoint {matches[0].name} was withdrawn with clinic '{min(gone)}', and is "
                "no longer served. Use `latest`."
            )
        return matches[0]

    def ancestry(self, checkpoint: Manifest) -> list[Manifest]:
        """From the genesis to `checkpoint`."""
        return [self.made[sequence].manifest for sequence in ancestors(checkpoint.sequence)]

    def chain(self, checkpoint: Manifest) -> list[SignedCheckpoint]:
        """Its ancestry with the signatures. Empty if the ledger has never been signed."""
        steps = []
        for manifest in self.ancestry(checkpoint):
            entry, receipt, _ = self.entered[self.made[manifest.sequence].id]
            release = self.releases.get(entry.checkpoint)
            if receipt:
                own = release.manifest if release else None
                steps.append(
                    SignedCheckpoint(manifest=manifest, signature=own, entry=entry, receipt=receipt)
                )
        return steps

    def test_score(self, checkpoint: Manifest | None, clinic: str) -> Score | None:
        """Read in the way that did best on dev. None if it has not been evaluated there."""
        evaluation = checkpoint and self.evaluations.get((checkpoint.id, clinic))
        return evaluation.chosen("test") if evaluation else None

    def best_heads(self, checkpoint: Manifest) -> dict[str, str | None]:
        """For each clinic, the head that did best on its dev split. None stands for Hydra."""
        newest, evaluated = checkpoint.heads[-1].name, checkpoint.id
        return {
            clinic: {"own": clinic, "newest": newest, "hydra": None}[evaluation.best]
            for clinic in self.clinics
            if (evaluation := self.evaluations.get((evaluated, clinic)))
        }

    def calibrations(self, checkpoint: Manifest) -> dict[str, Calibration]:
        """For each clinic, of that head."""
        evaluated = checkpoint.id
        found = {clinic: self.evaluations.get((evaluated, clinic)) for clinic in self.clinics}
        return {clinic: one.calibration for clinic, one in found.items() if one and one.calibration}
