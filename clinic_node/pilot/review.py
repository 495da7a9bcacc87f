"""Shows a hospital its waiting results, and releases only those that it has been shown."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from clinic_node.pilot.folder import NodeFolder
from clinic_node.privacy.approval import PendingRelease, Verdict, login_name, release_verdict
from clinic_node.privacy.changed_notes import NoteChange, NoteWatch
from clinic_node.privacy.leakage import Leakage, stored_leakage
from protocol.checkpoints.manifest import FileRef
from protocol.errors import RefusedError
from protocol.jobs.results import Result, trained_checkpoint
from protocol.records import short_id

_log = logging.getLogger("sponge")


@dataclass(frozen=True)
class Review:
    """A waiting result. On release `result`, `files`, `pulled` and `seal` leave."""

    job: str
    study: str
    title: str
    verdict: Verdict | None
    result: Result
    files: tuple[FileRef, ...]
    pulled: int
    leakage: Leakage | None = None
    seal: str | None = None
    warnings: tuple[str, ...] = ()
    """What to know before releasing: notes that have changed, or were scored after training."""
    notes_changed: bool = False
    """Whether any note that the result was made with has since been removed or changed."""


Display = Callable[[Sequence[Review]], None]
"""Prints reviews for a person."""


class WaitingResults:
    """Shows the results in a node's outbox, remembers what it showed, and stores verdicts."""

    def __init__(self, folder: NodeFolder) -> None:
        folder.require_node()
        self._folder = folder
        self._outbox = folder.outbox

    @cached_property
    def _watch(self) -> NoteWatch:
        return NoteWatch(self._folder.node("any", threads=1).settings)

    def show(self, display: Display | None = None) -> list[Review]:
        """Return every waiting result, oldest first. Each can then be released by its job's id.

        `release_all` takes only results that a `display` has printed for the same user, so that
        neither a colleague's review nor a program that watches the node adds to them.
        """
        return self._show(self._outbox.pending(), display)

    def release(self, job: str, by: str | None) -> Review:
        """Approve the result of the job whose id starts with `job`, if it is as it was shown."""
        pending = self._find(job)
        change = self._watch.change(pending.result)
        if reason := self._outbox.shown(pending).reason_to_withhold(pending, change):
            raise RefusedError(f"{self._not_released(pending, reason)} {self._review_hint()}")
        return self._release(pending, change, by)

    def release_all(self, by: str | None, display: Display) -> list[Review]:
        """Approve the undecided results that were printed for this user, and name the others.

        If none was printed, they all are now, and the next call releases them.
        """
        released, unseen = [], []
        for pending in self._outbox.pending():
            change, shown = self._watch.change(pending.result), self._outbox.shown(pending)
            if self._review(pending, change).verdict:
                continue
            if change:
                fix = f"To send it even so, release it by its id. {self._review_hint()}"
                _log.warning(self._not_released(pending, f"{change.sentence} {fix}"))
            elif reason := shown.reason_to_withhold(pending, None, login_name()):
                _log.warning(self._not_released(pending, reason))
                unseen.append(pending)
            else:
                released.append(self._release(pending, None, by))
        if unseen and released:
            _log.warning(
                "Results that still wait to be seen: %d. %s", len(unseen), self._review_hint()
            )
        elif unseen:
            self._show(unseen, display)
            _log.warning("Nothing was released. To release the results above, run this again.")
        return released

    def reject(self, job: str) -> Review:
        """Keep at the node the result of the job whose id starts with `job`."""
        pending = self._find(job)
        self._outbox.decide(pending, "rejected")
        return self._review(pending, self._watch.change(pending.result))

    def undecided(self) -> list[str]:
        """Return the jobs whose results await a decision, without counting them as shown."""
        reviews = (self._review(p, self._watch.change(p.result)) for p in self._outbox.pending())
        return [review.job for review in reviews if review.verdict is None]

    def _show(self, results: Sequence[PendingRelease], display: Display | None) -> list[Review]:
        changes = [self._watch.change(pending.result) for pending in results]
        reviews = list(map(self._review, results, changes))
        if display:
            display(reviews)
        for pending, change in zip(results, changes, strict=True):
            self._outbox.mark_shown(pending, change, login_name() if display else None)
        return reviews

    def _release(
        self, pending: PendingRelease, change: NoteChange | None, by: str | None
    ) -> Review:
        self._outbox.decide(pending, "released", by, change)
        review = self._review(pending, change)
        for warning in review.warnings:
            _log.warning("Job %s (%s): %s", short_id(pending.job), pending.title, warning)
        return review

    def _review(self, pending: PendingRelease, change: NoteChange | None) -> Review:
        state, child = self._folder.state, trained_checkpoint(pending.result)
        record = state.job_record(pending.job)
        return Review(
            job=pending.job,
            study=pending.study,
            title=pending.title,
            verdict=release_verdict(self._outbox.decision(pending), self._folder.settings, change),
            result=pending.result,
            files=pending.files,
            pulled=pending.pulled,
            seal=pending.seal,
            leakage=stored_leakage(state, child) if child else None,
            warnings=(*([change.sentence] if change else ()), *(record.warnings if record else ())),
            notes_changed=change is not None,
        )

    def _find(self, job: str) -> PendingRelease:
        matches = [p for p in self._outbox.pending() if job and p.job.startswith(job.lower())]
        if len(matches) != 1:
            raise RefusedError(
                f"{len(matches)} waiting results have a job that starts with '{job}'. Copy one id "
                f"from `sponge node review {self._folder.path}`."
            )
        return matches[0]

    def _not_released(self, pending: PendingRelease, reason: str) -> str:
        return f"Job {short_id(pending.job)} ({pending.title}) was not released. {reason}"

    def _review_hint(self) -> str:
        return f"Run `sponge node review {self._folder.path}` first."
