"""Reads a clinic's notes into the splits that a job uses."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from clinic_node.records import LabelledNote
from clinic_node.settings import NodeSettings
from clinic_node.state import NodeState
from protocol.errors import NotesChangedError
from protocol.records import sha256
from protocol.study.clinic import Privacy
from sponge_core.codes.labels import LabelSpace
from sponge_core.data.notes import Note, NoteFile
from sponge_core.data.read_options import ReadOptions
from sponge_core.errors import InputError
from sponge_core.reading_rules import CURRENT_RULES
from sponge_core.split_names import SPLITS, Split


@dataclass(frozen=True)
class ClinicNotes:
    """A clinic's usable notes by split, sorted by content so that row order changes nothing."""

    splits: dict[Split, list[Note]]
    privacy: Privacy
    file: NoteFile | None = None
    """The file as it was read, or None for the pooled notes of several clinics."""
    pool: tuple[str, ...] = ()
    """The clinics that the notes come from, if they are pooled."""

    @classmethod
    def read(cls, settings: NodeSettings, labels: LabelSpace, study: str | None = None) -> Self:
        """Read the notes, and refuse them if they have changed since `study` used them."""
        if settings.pool:
            members = [cls.read(member, labels).splits for member in settings.pool]
            pooled = {name: [n for splits in members for n in splits[name]] for name in SPLITS}
            notes = cls(pooled, settings.privacy, pool=tuple(m.clinic for m in settings.pool))
        else:
            file = read_file(settings, labels)
            notes = cls(_usable_splits(file, settings), settings.privacy, file)
        pinned = NodeState(settings.folder).pinned_notes(study) if study else None
        if pinned and pinned != notes.fingerprint:
            raise NotesChangedError(
                f"{settings.data}: the notes have changed since this study used them, or their "
                "`privacy` settings have. Put them back as they were, or start a new study."
            )
        return notes

    @property
    def all(self) -> list[Note]:
        """The notes of every split."""
        return [note for notes in self.splits.values() for note in notes]

    @property
    def ids_are_row_numbers(self) -> bool:
        """Whether the notes are numbered from 1, so that an id may pass to another note."""
        notes = self.file.notes if self.file else ()
        return all(note.id == str(number) for number, note in enumerate(notes, start=1))

    @property
    def fingerprint(self) -> str:
        """A digest of the notes and privacy rules, on which results depend. It never leaves."""
        content = {
            split: [(note.text, sorted(note.categories)) for note in notes]
            for split, notes in self.splits.items()
        }
        rules = b"" if self.privacy == Privacy() else self.privacy.canonical()
        return sha256(json.dumps(content, sort_keys=True).encode() + rules)


def read_file(settings: NodeSettings, labels: LabelSpace, keep_texts: bool = True) -> NoteFile:
    """Read a node's file of notes, by the version of the reading rules that `labels` names."""
    options = ReadOptions.of(**settings.reading.model_dump())
    try:
        return NoteFile(settings.data, options, labels, keep_texts=keep_texts)
    except InputError as error:
        if labels.rules == CURRENT_RULES or not settings.data.exists():
            raise
        raise InputError(
            f"{error} The study keeps the reading that it began with, so it may refuse a file "
            "that `sponge data check` accepts."
        ) from None


def labelled_notes(notes: Iterable[Note]) -> list[LabelledNote]:
    """Return the record of each of these usable notes."""
    return [LabelledNote.of(n, split=n.split, categories=sorted(n.categories)) for n in notes]


def _usable_splits(file: NoteFile, settings: NodeSettings) -> dict[Split, list[Note]]:
    """Split the file's usable notes. A clinic that only evaluates needs just a test split."""
    needed: tuple[Split, ...] = SPLITS if settings.role == "train" else ("test",)
    splits = {split: file.notes_in(split) for split in needed}
    if dev := [note for note in file.notes if note.usable and note.split == "dev"]:
        splits["dev"] = dev
    for notes in splits.values():
        notes.sort(key=lambda note: (note.text, sorted(note.categories)))
    return splits
