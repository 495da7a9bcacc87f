"""A node's private records of which notes went into which job. None of them leaves the node."""

from typing import Literal, Self

from pydantic import AwareDatetime, ConfigDict, Field

from protocol.checkpoints.manifest import Manifest
from protocol.config.validation import is_unset
from protocol.records import Digest, Record, sha256
from protocol.study.job import Job
from sponge_core.data.notes import Note
from sponge_core.split_names import Split


class UsedNote(Record):
    """The ids of a note, and the digests of its text."""

    id: str = Field(repr=False)
    patient_id: str | None = Field(repr=False)
    text_sha256: Digest = Field(repr=False)
    words_digest: str | None = Field(None, repr=False, exclude_if=is_unset)
    """A digest that ignores spacing and line breaks. Training records of format 1 have none."""

    @classmethod
    def of(cls, note: Note, **more: object) -> Self:
        """Return the record of a note that was read with its text. `more` are further fields."""
        return cls(
            id=note.id,
            patient_id=note.given_patient_id,
            text_sha256=sha256(note.text.encode(errors="replace")),
            words_digest=note.digest.hex(),
            **more,
        )


class TrainingRecord(Record):
    """The record of which notes went into a checkpoint."""

    format_version: Literal[1, 2] = 2
    time: AwareDatetime
    checkpoint: Manifest
    ancestors: tuple[Manifest, ...]
    """The genesis, and then the parent unless that is the genesis."""
    threads: int
    notes: tuple[UsedNote, ...]


class TrainedCheckpoint(Record):
    """The checkpoints of a `TrainingRecord`, which are far quicker to read than its notes."""

    model_config = ConfigDict(extra="ignore")

    checkpoint: Manifest
    ancestors: tuple[Manifest, ...]


class LabelledNote(UsedNote):
    """A used note with its split and its categories."""

    split: Split
    categories: tuple[str, ...] = Field(repr=False)


class NoteList(Record):
    """The notes that a job used. Jobs that used the same notes share one stored list."""

    format_version: Literal[1] = 1
    notes: tuple[LabelledNote, ...]


class JobRecord(Record):
    """What a job was done with, and what the hospital should know of its result."""

    format_version: Literal[1] = 1
    job: Job
    parent: Manifest
    notes: Digest
    """The digest of the job's `NoteList`."""
    warnings: tuple[str, ...]


class ExportRecord(Record):
    """A checkpoint that the node saved as a model in the folder `out`."""

    format_version: Literal[1] = 1
    time: AwareDatetime
    checkpoint: Manifest
    study: Digest
    out: str


class PinnedNotes(Record):
    """The fingerprint of the notes that a study has used, and must go on using."""

    format_version: Literal[1] = 1
    notes: Digest
