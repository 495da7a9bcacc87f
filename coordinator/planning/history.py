"""The state of one study, as built up from the ledger. `planner.py` defines the terms."""

from collections.abc import Iterable, Set
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Literal, Self

from coordinator.planning.events import FinishedJob, LedgerEvent
from coordinator.planning.planner import Plan, StoredCheckpoint, Task, ready_jobs
from protocol.checkpoints.manifest import Manifest
from protocol.errors import RefusedError, suggestion
from protocol.jobs.offer import JobOffer
from protocol.jobs.results import Evaluation, Score, Training
from protocol.signing.chain import SignedCheckpoint
from protocol.signing.signatures import Release
from protocol.study.job import Job
from protocol.study.schedule import POOL
from protocol.study.sequences import ClinicSequence, ancestors, contributors, is_average, parents_of
from protocol.study.study import Amendment, Submission

CheckpointStatus = Literal["accepted", "unjudged", "held", "withdrawn"]
START_AGAIN = "Start a new study from a checkpoint that is not withdrawn."


@dataclass(frozen=True)
class History:
    """A study with its plan, checkpoints, finished jobs and amendments, up to one ledger entry."""

    submission: Submission
    plan: Plan
    stored: dict[ClinicSequence, StoredCheckpoint]
    """Every checkpoint that exists, withdrawn or not."""
    first_entry_hash: str
    """The hash of the study's first ledger entry, which tells two runs of one study apart."""
    ledger_hash: str
    """The hash of the study's last ledger entry."""
    finished: frozenset[Task] = frozenset()
    jobs: tuple[FinishedJob, ...] = ()
    amendments: tuple[Amendment, ...] = ()
    times: dict[str, datetime] = field(default_factory=dict)
    """When the ledger recorded each job and each checkpoint, by id."""
    releases: dict[str, Release] = field(default_factory=dict)
    """Each signed release, by checkpoint id, or for an evaluation by the digest of its result."""
    checkpoint_events: dict[str, LedgerEvent] = field(default_factory=dict)
    _ready: dict[str | None, dict[str, JobOffer]] = field(
        default_factory=dict, init=False, compare=False, repr=False
    )

    @classmethod
    def start(cls, submission: Submission, genesis: Manifest, entry_hash: str) -> Self:
        """Return the history of a study that has only its genesis, and one ledger entry."""
        stored: dict[ClinicSequence, StoredCheckpoint] = {(): StoredCheckpoint.of(genesis)}
        return cls(submission, Plan.of(submission), stored, entry_hash, entry_hash)

    def after(self, events: Iterable[LedgerEvent]) -> Self:
        """Return the history with `events` added. Each call copies it, so pass many at once."""
        plan, stored, finished = self.plan, dict(self.stored), set(self.finished)
        jobs, amendments = list(self.jobs), list(self.amendments)
        times, releases = dict(self.times), dict(self.releases)
        checkpoint_events, sequences = dict(self.checkpoint_events), dict(self._sequences_by_id)
        for event in events:
            entry, _, record = event
            manifest = record if isinstance(record, Manifest) else None
            if isinstance(record, Amendment):
                plan = plan.amended(record, stored)
                amendments.append(record)
            elif isinstance(record, Release):
                releases[entry.checkpoint if record.manifest else record.approval.subject] = record
            elif isinstance(record, FinishedJob):
                job, outcome = record.job, record.result.outcome
                jobs.append(record)
                times[record.result.job] = entry.time
                finished.add(Task(job.kind, sequences[job.parent], job.clinic))
                manifest = outcome.manifest if isinstance(outcome, Training) else None
            if manifest:
                sequence = sequences[entry.checkpoint] = manifest.sequence
                stored[sequence] = StoredCheckpoint(manifest, entry.checkpoint, manifest.weights)
            if entry.event in ("study", "train", "average", "adopt"):
                times.setdefault(entry.checkpoint, entry.time)
                checkpoint_events[entry.checkpoint] = event
        return replace(
            self,
            plan=plan,
            stored=stored,
            ledger_hash=entry.digest,
            finished=frozenset(finished),
            jobs=tuple(jobs),
            amendments=tuple(amendments),
            times=times,
            releases=releases,
            checkpoint_events=checkpoint_events,
        )

    def assuming(self, amendments: Iterable[Amendment]) -> Self:
        """Return the history with the plan that `amendments` give, though they are not recorded."""
        plan = self.plan
        for amendment in amendments:
            plan = plan.amended(amendment, self.stored)
        return replace(self, plan=plan)

    def stopped_because(self, cause: str) -> Self:
        """Return the history of the stopped study, whether or not the ledger records the stop."""
        return self.assuming([Amendment.stop(cause)])

    @property
    def stopped(self) -> str | None:
        """Why the study has stopped, if its genesis descends from a withdrawn checkpoint."""
        return self.plan.stopped

    def require_not_stopped(self) -> None:
        """Refuse to go on with a study whose genesis is withdrawn."""
        if self.stopped:
            raise RefusedError(
                f"The study '{self.name}' has stopped: {self.stopped}. {START_AGAIN}"
            )

    @cached_property
    def id(self) -> str:
        """The study's id, which is the digest of its submission."""
        return self.submission.digest

    @property
    def name(self) -> str:
        """The name of the study. Each arm of a study file has its own."""
        return self.submission.study.name

    @property
    def study_file_name(self) -> str:
        """The name in the study file, which all arms of that file share."""
        return self.submission.family

    @property
    def takes_turns(self) -> bool:
        """Whether the clinics train one after another, with no averaging and no pooled notes."""
        return not (self.submission.study.schedule.averages or self.plan.pooled)

    @property
    def clinics(self) -> tuple[str, ...]:
        """The clinics that are not withdrawn. The node that holds pooled notes is no clinic."""
        if self.stopped:
            return ()
        excluded = self.plan.withdrawn | ({POOL} if self.plan.pooled else set())
        return tuple(name for name in self.submission.clinics if name not in excluded)

    def ready(self, clinic: str | None = None) -> list[JobOffer]:
        """Return the jobs that can start now, of one clinic or of all, with training first."""
        return list(self.ready_by_id(clinic).values())

    def ready_by_id(self, clinic: str | None = None) -> dict[str, JobOffer]:
        """Return the jobs that can start now, by job id. The answer is cached."""
        if clinic not in self._ready:
            progress = (self.stored, self.finished, self.unjudged)
            offers = ready_jobs(self.submission, self.plan, *progress, clinic)
            self._ready[clinic] = {offer.job.id: offer for offer in offers}
        return self._ready[clinic]

    def task_of(self, job: Job) -> Task:
        """Return the planned task that `job` carries out."""
        return Task(job.kind, self._sequences_by_id[job.parent], job.clinic)

    @cached_property
    def judgements(self) -> dict[ClinicSequence, Amendment]:
        """The latest judgement of each checkpoint: a pass, a hold, or an operator's admission."""
        return {change.sequence: change for change in self.amendments if change.sequence}

    @cached_property
    def unjudged(self) -> frozenset[ClinicSequence]:
        """The trained checkpoints that still wait for their judges. Averages are not judged."""
        if not (judging := self.submission.study.judging) or not judging.enabled:
            return frozenset()
        trained = (s for s in self.plan.sequences[1:] if s in self.stored and not is_average(s))
        return frozenset(trained) - set(self.judgements)

    @cached_property
    def averages_due(self) -> list[ClinicSequence]:
        """The averages that can be computed now, since all their parents are trained and judged."""
        missing = [average for average in self.plan.averages if average not in self.stored]
        judged = self.stored.keys() - self.unjudged
        return [average for average in missing if judged.issuperset(parents_of(average))]

    @cached_property
    def job_count(self) -> int:
        """The number of jobs in the study: those that are finished, and those still planned."""
        return len(self.jobs) + sum(task not in self.finished for task in self.plan.tasks())

    @cached_property
    def complete(self) -> bool:
        """Whether no job, judgement or average is left to do."""
        return self.job_count == len(self.jobs) and not (self.unjudged or self.averages_due)

    @property
    def paused(self) -> bool:
        """Whether an operator has paused the study, and not resumed it since."""
        actions = [a.action for a in self.amendments if a.action in ("pause", "resume")]
        return actions[-1:] == ["pause"]

    @cached_property
    def changes(self) -> tuple[Amendment, ...]:
        """The amendments worth reporting: skips, moves, withdrawals, holds, marks and absences."""
        held = {change.sequence for change in self.amendments if change.action == "hold"}
        changes = tuple(
            change
            for change in self.amendments
            if change.clinic
            and (change.action != "pass" or change.absent or change.sequence in held)
        )
        return (*changes, Amendment.stop(self.stopped)) if self.stopped else changes

    @property
    def genesis(self) -> Manifest:
        """The study's first checkpoint, which no clinic of the study has trained."""
        return self.stored[()].manifest

    @cached_property
    def latest(self) -> Manifest:
        """The furthest accepted checkpoint of the study's own schedule, not of one in `compare`."""
        judged = self.stored.keys() - self.unjudged
        # Of checkpoints that are equally far, the one of the last order is taken.
        ends = reversed(self.plan.last_checkpoints[0])
        reached = (end[:turns] for end in ends for turns in range(len(end) + 1))
        return self.stored[max((s for s in reached if s in judged), key=len)].manifest

    @cached_property
    def all_checkpoints(self) -> dict[ClinicSequence, Manifest]:
        """All checkpoints in the plan's order, followed by those that are no longer planned."""
        order = (*self.plan.sequences, *self.stored)
        return {s: self.stored[s].manifest for s in order if s in self.stored}

    @cached_property
    def checkpoints(self) -> dict[ClinicSequence, Manifest]:
        """The checkpoints that no withdrawn clinic has shaped, in the plan's order."""
        if self.stopped:
            return {}
        gone, manifests = self.plan.withdrawn, self.all_checkpoints.items()
        return {s: m for s, m in manifests if not gone or gone.isdisjoint(contributors(s))}

    def withdrawn_with(self, checkpoint: Manifest) -> str | None:
        """Return a clinic that trained the checkpoint in this study and has withdrawn, if any."""
        trainers = contributors(checkpoint.sequence)
        withdrawn = self.plan.withdrawn.intersection(trainers)
        if withdrawn and self.plan.pooled:
            withdrawn = self.plan.withdrawn.intersection(self.submission.study.trainers)
            return min(withdrawn - {POOL}, default=POOL)
        return min(withdrawn, default=None)

    def checkpoint_with_id(self, checkpoint: str) -> Manifest | None:
        """Return the study's checkpoint with this whole id, withdrawn or not, if it has one."""
        sequence = self._sequences_by_id.get(checkpoint)
        return None if sequence is None else self.stored[sequence].manifest

    @cached_property
    def _sequences_by_id(self) -> dict[str, ClinicSequence]:
        return {stored.id: sequence for sequence, stored in self.stored.items()}

    @cached_property
    def files(self) -> frozenset[str]:
        """The digests of the files that are served. A withdrawn checkpoint keeps its manifest."""
        files = (file.sha256 for manifest in self.checkpoints.values() for file in manifest.files)
        return frozenset((*self._sequences_by_id, *files))

    def status_of(self, checkpoint: Manifest) -> CheckpointStatus:
        """Return whether a checkpoint is accepted, unjudged, held or withdrawn."""
        if self.stopped:
            return "withdrawn"
        status = checkpoint_status(checkpoint.sequence, self.plan.withdrawn, self.plan.held)
        waits = status == "accepted" and checkpoint.sequence in self.unjudged
        return "unjudged" if waits else status

    def find(self, ref: str, withdrawn_too: bool = False) -> Manifest:
        """Return the checkpoint called `genesis` or `latest`, or by sequence or id prefix."""
        named = {m.name: m for m in self.all_checkpoints.values()} | {"latest": self.latest}
        by_id = (m.manifest for m in self.stored.values() if ref and m.id.startswith(ref.lower()))
        matches = [named[ref]] if ref in named else list(by_id)
        if len(matches) > 1:
            raise RefusedError(f"{len(matches)} checkpoints' ids start with '{ref}'. Type more.")
        if not matches:
            raise RefusedError(f"This run has no checkpoint '{ref}'. {suggestion(ref, named)}")
        if matches[0].sequence not in self.checkpoints and not withdrawn_too:
            self.require_not_stopped()
            raise RefusedError(
                f"The checkpoint {matches[0].name} was withdrawn with clinic "
                f"'{self.withdrawn_with(matches[0])}', and is no longer served. Use `latest`."
            )
        return matches[0]

    def ancestry(self, checkpoint: Manifest) -> list[Manifest]:
        """Return the checkpoints from the genesis to `checkpoint`, each after its parents."""
        return [self.stored[sequence].manifest for sequence in ancestors(checkpoint.sequence)]

    def chain(self, checkpoint: Manifest) -> list[SignedCheckpoint]:
        """Return a checkpoint's ancestry with its signatures, or nothing if none is signed."""
        steps = []
        for manifest in self.ancestry(checkpoint):
            entry, receipt, _ = self.checkpoint_events[self.stored[manifest.sequence].id]
            release = self.releases.get(entry.checkpoint)
            if receipt:
                by_maker = release.manifest if release else None
                step = SignedCheckpoint(
                    manifest=manifest, signature=by_maker, entry=entry, receipt=receipt
                )
                steps.append(step)
        return steps

    @cached_property
    def results(self) -> dict[str, FinishedJob]:
        """The finished jobs, by job id."""
        return {finished.result.job: finished for finished in self.jobs}

    @cached_property
    def trainings(self) -> dict[str, Training]:
        """The outcome of each training job, by the id of the checkpoint that it produced."""
        outcomes = (finished.result.outcome for finished in self.jobs)
        return {self.stored[o.manifest.sequence].id: o for o in outcomes if isinstance(o, Training)}

    @cached_property
    def evaluations(self) -> dict[tuple[str, str], Evaluation]:
        """The evaluations by checkpoint id and clinic, without those of withdrawn clinics."""
        return {
            (finished.job.parent, finished.job.clinic): finished.result.outcome
            for finished in self.jobs
            if isinstance(finished.result.outcome, Evaluation)
            and finished.job.clinic not in self.plan.withdrawn
            and not self.stopped
        }

    @property
    def model_labelled(self) -> list[str]:
        """The clinics that trained or tested on labels from a term model."""
        trained = {name for m in self.checkpoints.values() for name in m.model_labelled}
        tested = {clinic for (_, clinic), e in self.evaluations.items() if e.model_labelled}
        return sorted(trained | (tested & set(self.clinics)))

    def test_score(self, checkpoint: Manifest | None, clinic: str) -> Score | None:
        """Return a checkpoint's test score at a clinic, with the head that did best on dev."""
        evaluation = checkpoint and self.evaluations.get((checkpoint.id, clinic))
        return evaluation.best_score("test") if evaluation else None


def checkpoint_status(
    sequence: ClinicSequence, withdrawn: Set[str], held: Set[ClinicSequence]
) -> CheckpointStatus:
    """Return whether a checkpoint is withdrawn or held. Both also apply to its descendants."""
    if not withdrawn.isdisjoint(contributors(sequence)):
        return "withdrawn"
    return "held" if held and not held.isdisjoint(ancestors(sequence)) else "accepted"
