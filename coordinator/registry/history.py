"""A study and all that has happened in it, as read in one transaction."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Literal

from coordinator import planner
from protocol.errors import RefusedError
from protocol.exchange import Offer
from protocol.jobs import Job
from protocol.manifest import Manifest
from protocol.records import Record
from protocol.results import Evaluation, Result, Training
from protocol.study import Study, Submission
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
    genesis: Manifest
    jobs: tuple[FinishedJob, ...]
    """In the ledger's order."""
    times: dict[str, datetime]
    """When the ledger took in each job, and the genesis, by id."""
    ledger_hash: str

    @property
    def plan(self) -> Study:
        """The study whose schedules are being followed."""
        return self.submission.study

    @cached_property
    def checkpoints(self) -> dict[planner.Sequence, Manifest]:
        """In the plan's order, whatever order they were finished in."""
        made = {one.manifest.sequence: one.manifest for one in self.trainings.values()}
        made[()] = self.genesis
        return {s: made[s] for s in planner.sequences(self.plan) if s in made}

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

    @property
    def job_count(self) -> int:
        return planner.job_count(self.plan)

    @property
    def complete(self) -> bool:
        return len(self.jobs) == self.job_count

    def ready(self) -> list[Offer]:
        finished = {one.result.job for one in self.jobs}
        return planner.ready(self.submission, self.checkpoints, finished)

    @property
    def latest(self) -> Manifest:
        """The furthest checkpoint of the study's own schedule, not of one in `compare`."""
        study = self.plan
        own = [(), *planner.sequences_of(study, study.schedule)]
        return [self.checkpoints[s] for s in own if s in self.checkpoints][-1]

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

    def best_heads(self, checkpoint: Manifest) -> dict[str, str | None]:
        """For each clinic, the head that did best on its dev split. None stands for Hydra."""
        newest, evaluated = checkpoint.heads[-1].name, checkpoint.id
        return {
            clinic: {"own": clinic, "newest": newest, "hydra": None}[evaluation.best]
            for clinic in self.submission.clinics
            if (evaluation := self.evaluations.get((evaluated, clinic)))
        }
