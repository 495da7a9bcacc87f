"""Results that wait at the hospital, and the hospital's decisions on them."""

import getpass
import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime

from protocol.checkpoints.manifest import FileRef
from protocol.errors import RefusedError
from protocol.files import write_atomically
from protocol.jobs.results import Result
from protocol.records import Digest, Record
from protocol.signing.release import Approver

Verdict = Literal["released", "rejected"]


class PendingRelease(Record):
    """If it is released, `result`, `files` and `pulled` leave, with who released it and when."""

    format_version: Literal[1] = 1
    study: str
    title: str
    taken: AwareDatetime
    result: Result
    files: tuple[FileRef, ...]
    pulled: int

    @property
    def job(self) -> str:
        return self.result.job


class Decision(Record):
    format_version: Literal[1] = 1
    result: Digest
    """A decision holds for just the result that was shown."""
    verdict: Verdict
    by: Approver
    time: AwareDatetime


class Outbox:
    """The running node adds and removes parcels, and the hospital's commands add decisions."""

    def __init__(self, folder: Path) -> None:
        self._parcels = folder / "outbox"
        self._decisions = folder / "decisions"
        self._read: dict[tuple[Path, int], PendingRelease] = {}

    def put(self, parcel: PendingRelease) -> None:
        write_atomically(self._parcels / f"{parcel.job}.json", parcel.canonical())

    def remove(self, job: str) -> None:
        """Its decision stays, for a coordinator that is restored and asks for the job again."""
        (self._parcels / f"{job}.json").unlink(missing_ok=True)

    def pending(self) -> list[PendingRelease]:
        """Oldest first. A damaged one is passed over, and is made again when its job is retaken."""
        found = {}
        for path in self._parcels.glob("*.json"):
            with suppress(FileNotFoundError, RefusedError):
                key = (path, path.stat().st_mtime_ns)
                found[key] = self._read.get(key) or PendingRelease.parse(path.read_bytes(), path)
        self._read = found
        return sorted(found.values(), key=lambda parcel: parcel.taken)

    def decide(self, parcel: PendingRelease, verdict: Verdict, by: str | None = None) -> None:
        """`by` is the user's login name unless it is given."""
        now, by = datetime.now(UTC), _user() if by is None else by.strip()
        try:
            decision = Decision(result=parcel.result.digest, verdict=verdict, by=by, time=now)
        except ValueError:
            raise RefusedError("--by must be a name of 1 to 100 characters, on one line.") from None
        write_atomically(self._decisions / f"{parcel.job}.json", decision.canonical())

    def decision(self, parcel: PendingRelease) -> Decision | None:
        path = self._decisions / f"{parcel.job}.json"
        try:
            decision = Decision.parse(path.read_bytes(), path)
        except (FileNotFoundError, RefusedError):
            return None
        return decision if decision.result == parcel.result.digest else None


def _user() -> str:
    with suppress(KeyError, OSError):
        return os.environ.get("SUDO_USER") or getpass.getuser()
    return f"uid {os.getuid()}"
