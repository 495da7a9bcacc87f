"""Checks, just before a result is sent, that the notes behind it have not changed."""

import logging

from clinic_node.pilot.folder import NodeFolder
from clinic_node.privacy.approval import Decision, PendingRelease, Verdict, release_verdict
from clinic_node.privacy.changed_notes import NoteChange, NoteWatch
from protocol.logs import log_event


class ReleaseGate:
    """Makes a released result wait again if its notes have changed since it was approved."""

    def __init__(self, folder: NodeFolder) -> None:
        self._folder = folder
        self._watch = NoteWatch(folder.node("any", threads=1).settings)
        self._held: dict[str, NoteChange | None] = {}

    def check(self, pending: PendingRelease, decision: Decision | None) -> Verdict | None:
        """Return the verdict on a result as its notes are now. This may read all the notes."""
        settings = self._folder.settings
        verdict = release_verdict(decision, settings)
        # In a simulation nobody is there to approve a result that is held.
        if verdict != "released" or settings.simulated:
            return verdict
        change = self._watch.change(pending.result)
        verdict = release_verdict(decision, settings, change)
        if change and not verdict and change != self._held.get(pending.job):
            fix = f"Run `sponge node review {self._folder.path}`, and release or reject it."
            log_event("held", logging.WARNING, job=pending.job, cause=f"{change.sentence} {fix}")
        self._held[pending.job] = None if verdict else change
        return verdict

    def last_verdict(self, pending: PendingRelease) -> Verdict | None:
        """Return the verdict as the notes were at the last `check`, quickly, for a heartbeat."""
        decision = self._folder.outbox.decision(pending)
        return release_verdict(decision, self._folder.settings, self._held.get(pending.job))
