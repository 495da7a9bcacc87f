"""The rules on which jobs a pilot's node takes and when a result is sent, and their records.

A finished result waits in the `Outbox` until `release_verdict` says "released". It is then written
to the `EgressLog`, and only after that sent, by `Agent._upload` in `pilot/agent.py`.
"""

import getpass
import json
import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import AwareDatetime, Field, JsonValue

from clinic_node.privacy.changed_notes import NoteChange
from clinic_node.settings import HospitalSettings
from clinic_node.state import read_record
from protocol.checkpoints.manifest import FileRef
from protocol.config.validation import is_unset
from protocol.errors import RefusedError
from protocol.files import append_line, write_atomically
from protocol.jobs.offer import Assignment, StuckReason
from protocol.jobs.results import Result
from protocol.records import Digest, Record
from protocol.signing.signatures import Approver
from protocol.study.model_settings import ModelSummary

Verdict = Literal["released", "rejected"]


class PendingRelease(Record):
    """A result that waits at the node. On release `result`, `files`, `pulled` and `seal` leave."""

    format_version: Literal[1] = 1
    study: str
    title: str
    taken: AwareDatetime  # When the node took the job.
    result: Result
    files: tuple[FileRef, ...]
    pulled: int  # How many bytes the node downloaded for it.
    seal: str | None = Field(None, exclude_if=is_unset)
    """A short digest of all the study's notes at once, which shows if they are ever replaced."""

    @property
    def job(self) -> str:
        """The id of the job that gave the result."""
        return self.result.job


class Decision(Record):
    """A person's verdict on the one result whose digest is `result`."""

    format_version: Literal[1] = 1
    result: Digest
    verdict: Verdict
    by: Approver
    time: AwareDatetime
    despite: Digest | None = Field(None, exclude_if=is_unset)
    """The digest of the change in the result's notes that the person was shown, if any."""


class Shown(Record):
    """What a job's last review showed: the digests of its result and of any change in its notes."""

    format_version: Literal[1] = 1
    result: Digest | None = None
    change: Digest | None = None
    printed_for: tuple[str, ...] = ()
    """The login names of the users for whom the command printed this very result."""

    def reason_to_withhold(
        self, pending: PendingRelease, change: NoteChange | None, user: str | None = None
    ) -> str | None:
        """Return why a result may not be released, or None if it is as shown, to `user` if any."""
        if self.result is None:
            return "It has not been shown yet."
        if self.result != pending.result.digest:
            return "It has been computed again since it was shown."
        if change and change.digest != self.change:
            return change.sentence
        return "It has not been shown to you." if user and user not in self.printed_for else None


def reason_to_decline(assignment: Assignment, settings: HospitalSettings) -> StuckReason | None:
    """Return why the hospital's settings forbid a job, or None if the node may take it."""
    job = assignment.offer.job
    if not settings.accepts(assignment.study_name):
        return "study"
    if job.kind != "train":
        return None
    try:
        epochs = ModelSummary.of(job.settings).epochs
    except RefusedError:
        epochs = None
    return reason_not_to_train(epochs, settings)


def reason_not_to_train(epochs: int | None, settings: HospitalSettings) -> StuckReason | None:
    """Return why training is declined. Cutting it short would not be the job that was asked."""
    if settings.role != "train":
        return "role"
    return "epochs" if epochs is None or epochs > settings.max_epochs else None


def release_verdict(
    decision: Decision | None, settings: HospitalSettings, change: NoteChange | None = None
) -> Verdict | None:
    """Return a result's verdict, or None while it waits. A rejection beats automatic release.

    After a `change` in the result's notes, only a person who was shown that change can release it.
    """
    if decision and decision.verdict == "rejected":
        return "rejected"
    if change:
        return "released" if decision and decision.despite == change.digest else None
    return "released" if decision or settings.release == "automatic" else None


class EgressLog:
    """The log of the results, stuck reasons and certificate requests that left the node."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def add(self, event: str, **fields: JsonValue) -> None:
        """Append an entry, with the present time."""
        time = datetime.now(UTC).isoformat(timespec="seconds")
        entry = {"format_version": 1, "time": time, "event": event, **fields}
        append_line(self.path, json.dumps(entry).encode())

    def add_sending(self, pending: PendingRelease, decision: Decision | None, to: str) -> None:
        """Record all of a result that is about to be sent, and who released it."""
        by = decision.by if decision else "the setting `release: automatic`"
        content = pending.model_dump(mode="json", exclude={"format_version", "taken"})
        self.add("sending", job=pending.job, to=to, released_by=by, **content)

    def entries(self) -> list[dict[str, Any]]:
        """Return the entries, oldest first, without any line that a crash cut short."""
        entries = []
        for line in self.path.read_bytes().splitlines() if self.path.exists() else ():
            with suppress(ValueError):
                entries.append(json.loads(line))
        return entries

    def sent_jobs(self) -> set[str]:
        """Return the ids of the jobs whose results have begun to leave."""
        return {entry["job"] for entry in self.entries() if entry["event"] == "sending"}


class Outbox:
    """The waiting results, which the running node stores, and the hospital's decisions on them."""

    def __init__(self, folder: Path, egress_log: EgressLog) -> None:
        self._results = folder / "outbox"
        self._decisions = folder / "decisions"
        self._shown = folder / "shown"
        self._egress_log = egress_log
        self._parsed: dict[tuple[Path, int], PendingRelease] = {}

    def put(self, pending: PendingRelease) -> None:
        """Store a result until it is delivered or its job is withdrawn."""
        write_atomically(self._results / f"{pending.job}.json", pending.canonical())

    def remove(self, job: str) -> None:
        """Remove a result. Its decision stays, in case a restored coordinator asks again."""
        (self._results / f"{job}.json").unlink(missing_ok=True)

    def pending(self) -> list[PendingRelease]:
        """Return the results, oldest first. A damaged result is skipped, and its job retaken."""
        parsed = {}
        for path in self._results.glob("*.json"):
            with suppress(FileNotFoundError, RefusedError):
                key = (path, path.stat().st_mtime_ns)
                parsed[key] = self._parsed.get(key) or PendingRelease.parse(path.read_bytes(), path)
        self._parsed = parsed
        return sorted(parsed.values(), key=lambda pending: pending.taken)

    def shown(self, pending: PendingRelease) -> Shown:
        """Return what was last shown of the result's job."""
        return read_record(Shown, self._shown / f"{pending.job}.json") or Shown()

    def mark_shown(
        self, pending: PendingRelease, change: NoteChange | None, user: str | None
    ) -> None:
        """Record that a result was shown with this `change`, and printed for `user` if any."""
        earlier, digest = self.shown(pending), pending.result.digest
        users = {*(earlier.printed_for if earlier.result == digest else ()), user}
        shown = Shown(
            result=digest,
            change=change.digest if change else None,
            printed_for=tuple(sorted(filter(None, users))),
        )
        if shown != earlier:
            write_atomically(self._shown / f"{pending.job}.json", shown.canonical())

    def decide(
        self,
        pending: PendingRelease,
        verdict: Verdict,
        by: str | None = None,
        despite: NoteChange | None = None,
    ) -> None:
        """Store a verdict in the name `by`, which defaults to the user's login name."""
        if verdict == "rejected" and pending.job in self._egress_log.sent_jobs():
            raise RefusedError("That result was released and has begun to leave. It is too late.")
        by = login_name() if by is None else by.strip()
        try:
            decision = Decision(
                result=pending.result.digest,
                verdict=verdict,
                by=by,
                time=datetime.now(UTC),
                despite=despite.digest if despite else None,
            )
        except ValueError:
            raise RefusedError("--by must be a name of 1 to 100 characters, on one line.") from None
        write_atomically(self._decisions / f"{pending.job}.json", decision.canonical())

    def decision(self, pending: PendingRelease) -> Decision | None:
        """Return the decision on this very result. One on the job's earlier result is void."""
        decision = read_record(Decision, self._decisions / f"{pending.job}.json")
        return decision if decision and decision.result == pending.result.digest else None


def login_name() -> str:
    """Return the name of the person at the command line, even under `sudo`."""
    with suppress(KeyError, OSError):
        return os.environ.get("SUDO_USER") or getpass.getuser()
    return f"uid {os.getuid()}"
