"""The clinic's own notes, ready for a job."""

import json
from dataclasses import dataclass
from typing import Self

from clinic_node.settings import NodeSettings
from protocol.records import sha256
from protocol.study.clinic import Privacy
from sponge_core.codes.labels import LabelSpace
from sponge_core.data.notes import Note, NoteFile, notes_in_split
from sponge_core.data.read_options import ReadOptions
from sponge_core.errors import InputError
from sponge_core.split_names import SPLITS, Split


@dataclass(frozen=True)
class ClinicNotes:
    splits: dict[Split, list[Note]]
    """The usable notes, in an order that depends on their content and not on the file's rows."""
    warnings: list[str]
    privacy: Privacy

    @classmethod
    def read(cls, settings: NodeSettings, labels: LabelSpace) -> Self:
        """Read the node's file. A clinic that only evaluates needs no more than a test split."""
        if settings.pool:
            each = [cls.read(node, labels).splits for node in settings.pool]
            pooled = {split: [note for own in each for note in own[split]] for split in SPLITS}
            return cls(pooled, [], settings.privacy)
        file = NoteFile(settings.data, ReadOptions.of(**settings.reading.model_dump()), labels)
        usable = sorted(
            (n for n in file.notes if n.usable), key=lambda n: (n.text, sorted(n.categories))
        )
        needed: tuple[Split, ...] = SPLITS if settings.role == "train" else ("test",)
        splits = {split: notes_in_split(usable, split, settings.data) for split in needed}
        if dev := [note for note in usable if note.split == "dev"]:
            splits["dev"] = dev
        return cls(splits, file.warnings(), settings.privacy)

    def require_some_of(self, labels: LabelSpace, settings: NodeSettings) -> None:
        split: Split = "train" if settings.role == "train" else "test"
        if not any(note.categories & labels.titles.keys() for note in self.splits[split]):
            raise InputError(
                f"{settings.data}: no note of the {split} split has a category in the study's "
                "labels. Widen the labels, or take the clinic out of the study."
            )

    @property
    def texts(self) -> set[str]:
        return {note.text for notes in self.splits.values() for note in notes}

    @property
    def fingerprint(self) -> str:
        """A digest of all that a job's result depends on. It never leaves the node."""
        content = {
            split: [(note.text, sorted(note.categories)) for note in notes]
            for split, notes in self.splits.items()
        }
        rules = b"" if self.privacy == Privacy() else self.privacy.canonical()
        return sha256(json.dumps(content, sort_keys=True).encode() + rules)
