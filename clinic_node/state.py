"""What a node keeps in its private folder: files, finished results and training records."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import AwareDatetime, Field

from protocol.checkpoints.manifest import Manifest
from protocol.checkpoints.store import FileStore
from protocol.errors import RefusedError, suggestion
from protocol.files import remove_partial_files, write_atomically
from protocol.jobs.results import Result
from protocol.records import Digest, Record, sha256, short_id
from protocol.signing.ledger import RECEIPTS_FILE, ReceiptLog
from protocol.signing.signatures import Signer
from sponge_core.codes.labels import LabelSpace
from sponge_core.data.notes import Note

AnyRecord = TypeVar("AnyRecord", bound=Record)


class UsedNote(Record):
    """The ids of a training note, and the digest of its text."""

    id: str = Field(repr=False)
    patient_id: str | None = Field(repr=False)
    text_sha256: Digest = Field(repr=False)


class TrainingRecord(Record):
    """The record of which notes went into a checkpoint. It never leaves the node."""

    format_version: Literal[1] = 1
    time: AwareDatetime
    checkpoint: Manifest
    ancestors: tuple[Manifest, ...]
    """The genesis, and then the parent unless that is the genesis."""
    threads: int
    notes: tuple[UsedNote, ...]


class _PinnedNotes(Record):
    """The fingerprint of the notes that a study has used, and must go on using."""

    format_version: Literal[1] = 1
    notes: Digest


class NodeState:
    """A node's private folder, in a simulation or in a pilot."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.files = FileStore(folder / "files")
        self.encodings = folder / "encodings"
        self.log = folder / "node.log"
        self.receipts = ReceiptLog(folder / RECEIPTS_FILE)
        self.audits = folder / "audits"
        self._trainings = folder / "trainings"
        self._results = folder / "results"
        self._pins = folder / "studies"

    def prepare(self) -> None:
        """Make the folder, open only to its owner, and remove files that a kill left partial."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.folder.chmod(0o700)
        remove_partial_files(self.folder, self.files.folder, self.encodings, self.audits)
        remove_partial_files(self._trainings, self._results, self._pins)

    def signer(self) -> Signer:
        """Return the signer with the node's key, which is made on first use."""
        return Signer.of_folder(self.folder)

    def labels_of(self, checkpoint: Manifest) -> LabelSpace:
        """Read the label space of a checkpoint whose files the node holds."""
        return LabelSpace.model_validate_json(self.files.get(checkpoint.labels.sha256))

    def pinned_notes(self, study: str) -> str | None:
        """Return the fingerprint of the notes that the study's finished jobs used, if any."""
        path = self._pins / f"{study}.json"
        return _PinnedNotes.parse(path.read_bytes(), path).notes if path.exists() else None

    def save_result(self, study: str, result: Result, fingerprint: str) -> None:
        """Store a result, so that its job is never computed twice, and pin the study's notes."""
        write_atomically(self._pins / f"{study}.json", _PinnedNotes(notes=fingerprint).canonical())
        write_atomically(self._results / f"{result.job}.json", result.canonical())

    def saved_result(self, job: str) -> Result | None:
        """Return the job's result if the node has computed it before."""
        return read_record(Result, self._results / f"{job}.json")

    def record_training(
        self, child: Manifest, ancestry: Sequence[Manifest], notes: Sequence[Note], threads: int
    ) -> None:
        """Record that `notes` trained `child`. `ancestry` runs from the genesis to the parent."""
        used = tuple(
            UsedNote(
                id=note.id,
                patient_id=note.given_patient_id,
                text_sha256=sha256(note.text.encode(errors="replace")),
            )
            for note in sorted(notes, key=lambda note: note.line)
        )
        ends = (ancestry[0], ancestry[-1]) if len(ancestry) > 1 else (ancestry[0],)
        record = TrainingRecord(
            time=datetime.now(UTC), checkpoint=child, ancestors=ends, threads=threads, notes=used
        )
        write_atomically(self._trainings / f"{child.id}.json", record.canonical(), private=True)

    def trainings(self) -> list[TrainingRecord]:
        """Return the record of each checkpoint that the node trained, oldest first."""
        paths = self._trainings.glob("*.json")
        records = (TrainingRecord.parse(path.read_bytes(), path) for path in paths)
        return sorted(records, key=lambda record: record.time)

    def find_training(self, ref: str) -> TrainingRecord:
        """Return the record of the checkpoint named by its sequence, an id prefix, or `latest`."""
        if not (records := self.trainings()):
            raise RefusedError(
                f"The node in {self.folder} has trained no checkpoint yet. Let it do a job."
            )
        if ref == "latest":
            return records[-1]
        matches = [record for record in records if record.checkpoint.name == ref]
        if ref and not matches:
            matches = [record for record in records if record.checkpoint.id.startswith(ref.lower())]
        if len(matches) > 1:
            ids = ", ".join(short_id(record.checkpoint.id) for record in matches)
            raise RefusedError(f"'{ref}' fits several checkpoints. Give one id: {ids}.")
        if not matches:
            hint = suggestion(ref, dict.fromkeys(record.checkpoint.name for record in records))
            raise RefusedError(f"This node trained no checkpoint '{ref}'. {hint}")
        return matches[0]

    def link_encodings(self, other: "NodeState") -> None:
        """Reuse another node's cached encodings through hard links, where the disk allows it."""
        self.encodings.mkdir(exist_ok=True)
        for path in other.encodings.glob("*.safetensors"):
            with suppress(OSError):
                (self.encodings / path.name).hardlink_to(path)

    def encoded_bytes(self) -> int:
        """Return the size of the cached encodings."""
        return sum(path.stat().st_size for path in self.encodings.glob("*.safetensors"))


def read_record(kind: type[AnyRecord], path: Path) -> AnyRecord | None:
    """Read a record that can be made again, or return None if it is missing or damaged."""
    with suppress(FileNotFoundError, RefusedError):
        return kind.parse(path.read_bytes(), path)
    return None
