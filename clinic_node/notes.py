"""Reads a clinic's notes into the splits that a job uses."""

import json
from dataclasses import dataclass
from typing import Self

from clinic_node.settings import NodeSettings
from clinic_node.state import NodeState
from protocol.errors import RefusedError
from protocol.records import sha256
from protocol.study.clinic import Privacy
from sponge_core.codes.labels import LabelSpace
from sponge_core.data.notes import Note, NoteFile
from sponge_core.data.read_options import ReadOptions
from sponge_core.split_names import SPLITS, Split


@dataclass(frozen=True)
class ClinicNotes:
    """A clinic's usable notes by split, sorted by content so that row order changes nothing."""

    splits: dict[Split, list[Note]]
    warnings: list[str]
    privacy: Privacy

    @classmethod
    def read(cls, settings: NodeSettings, labels: LabelSpace, study: str | None = None) -> Self:
        """Read the notes, and refuse them if they have changed since `study` used them."""
        if settings.pool:
            members = [cls.read(member, labels).splits for member in settings.pool]
            pooled = {name: [n for splits in members for n in splits[name]] for name in SPLITS}
            notes = cls(pooled, [], settings.privacy)
        else:
            file = NoteFile(settings.data, ReadOptions.of(**settings.reading.model_dump()), labels)
            notes = cls(_usable_splits(file, settings), file.warnings(), settings.privacy)
        pinned = NodeState(settings.folder).pinned_notes(study) if study else None
        if pinned and pinned != notes.fingerprint:
            raise RefusedError(
                f"{settings.data}: the notes have changed since this study used them, or their "
                "`privacy` settings have. Put them back as they were, or start a new study."
            )
        return notes

    @property
    def all(self) -> list[Note]:
        """The notes of every split."""
        return [note for notes in self.splits.values() for note in notes]

    @property
    def fingerprint(self) -> str:
        """A digest of the notes and privacy rules, on which results depend. It never leaves."""
        content = {
            split: [(note.text, sorted(note.categories)) for note in notes]
            for split, notes in self.splits.items()
        }
        rules = b"" if self.privacy == Privacy() else self.privacy.canonical()
        return sha256(json.dumps(content, sort_keys=True).encode() + rules)


def _usable_splits(file: NoteFile, settings: NodeSettings) -> dict[Split, list[Note]]:
    """Split the file's usable notes. A clinic that only evaluates needs just a test split."""
    needed: tuple[Split, ...] = SPLITS if settings.role == "train" else ("test",)
    splits = {split: file.notes_in(split) for split in needed}
    if dev := [note for note in file.notes if note.usable and note.split == "dev"]:
        splits["dev"] = dev
    for notes in splits.values():
        notes.sort(key=lambda note: (note.text, sorted(note.categories)))
    return splits
