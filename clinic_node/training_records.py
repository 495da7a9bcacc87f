"""The node's own record of which notes went into which checkpoint. It never leaves."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime, Field

from protocol.checkpoints.manifest import Manifest
from protocol.config.validation import suggestion
from protocol.errors import RefusedError
from protocol.files import write_atomically
from protocol.records import Digest, Record, sha256
from sponge_core.data.notes import Note


class UsedNote(Record):
    id: str = Field(repr=False)
    patient_id: str | None = Field(repr=False)
    text_sha256: Digest = Field(repr=False)


class TrainingRecord(Record):
    format_version: Literal[1] = 1
    time: AwareDatetime
    checkpoint: Manifest
    ancestors: tuple[Manifest, ...]
    """The genesis, and the parent if that is another."""
    threads: int
    notes: tuple[UsedNote, ...]


class TrainingRecords:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def add(
        self,
        checkpoint: Manifest,
        ancestry: Sequence[Manifest],
        notes: Sequence[Note],
        threads: int,
    ) -> None:
        used = (
            UsedNote(
                id=note.id,
                patient_id=note.given_patient_id,
                text_sha256=sha256(note.text.encode(errors="replace")),
            )
            for note in sorted(notes, key=lambda note: note.line)
        )
        trained = TrainingRecord(
            time=datetime.now(UTC),
            checkpoint=checkpoint,
            ancestors=(ancestry[0], *ancestry[1:][-1:]),
            threads=threads,
            notes=tuple(used),
        )
        write_atomically(self.folder / f"{checkpoint.id}.json", trained.canonical(), private=True)

    def listed(self) -> list[TrainingRecord]:
        """Oldest first."""
        found = (
            TrainingRecord.parse(path.read_bytes(), path) for path in self.folder.glob("*.json")
        )
        return sorted(found, key=lambda trained: trained.time)

    def find(self, ref: str) -> TrainingRecord:
        """By sequence or the start of its id. `latest` is the one that was trained last."""
        if not (listed := self.listed()):
            raise RefusedError(
                f"The node in {self.folder.parent} has trained no checkpoint yet. Let it do a job."
            )
        if ref == "latest":
            return listed[-1]
        matches = [one for one in listed if one.checkpoint.name == ref] or [
            one for one in listed if ref and one.checkpoint.id.startswith(ref.lower())
        ]
        if len(matches) > 1:
            ids = ", ".join(one.checkpoint.id[:12] for one in matches)
            raise RefusedError(f"'{ref}' fits several checkpoints. Give one id: {ids}.")
        if not matches:
            hint = suggestion(ref, dict.fromkeys(one.checkpoint.name for one in listed))
            raise RefusedError(f"This node trained no checkpoint '{ref}'. {hint}")
        return matches[0]
