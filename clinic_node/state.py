"""What a node keeps in its private folder: files, finished results and records of notes."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, TypeVar

from clinic_node.records import (
    ExportRecord,
    JobRecord,
    LabelledNote,
    NoteList,
    PinnedNotes,
    TrainedCheckpoint,
    TrainingRecord,
    UsedNote,
)
from protocol.checkpoints.manifest import Manifest
from protocol.checkpoints.store import FileStore
from protocol.errors import RefusedError, suggestion
from protocol.files import remove_partial_files, write_atomically
from protocol.jobs.offer import JobOffer
from protocol.jobs.results import Result
from protocol.records import Record, short_id
from protocol.signing.ledger import RECEIPTS_FILE, ReceiptLog
from protocol.signing.signatures import Signer
from sponge_core.codes.labels import LabelSpace
from sponge_core.data.notes import Note

AnyRecord = TypeVar("AnyRecord", bound=Record)


class SeenCheckpoint(NamedTuple):
    """A checkpoint that a node has had, with the id of its study."""

    manifest: Manifest
    study: str | None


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
        self._jobs = folder / "jobs"
        self._exports = folder / "exports"
        self._note_lists = FileStore(folder / "note-lists")

    def prepare(self) -> None:
        """Make the folder, open only to its owner, and remove files that a kill left partial."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.folder.chmod(0o700)
        remove_partial_files(self.folder, self.files.folder, self.encodings, self.audits)
        remove_partial_files(self._trainings, self._results, self._pins)
        remove_partial_files(self._jobs, self._note_lists.folder)

    def signer(self) -> Signer:
        """Return the signer with the node's key, which is made on first use."""
        return Signer.of_folder(self.folder)

    def labels_of(self, checkpoint: Manifest) -> LabelSpace:
        """Read the label space of a checkpoint whose files the node holds."""
        return LabelSpace.model_validate_json(self.files.get(checkpoint.labels.sha256))

    def pinned_notes(self, study: str) -> str | None:
        """Return the fingerprint of the notes that the study's finished jobs used, if any."""
        path = self._pins / f"{study}.json"
        return PinnedNotes.parse(path.read_bytes(), path).notes if path.exists() else None

    def pins(self) -> set[str | None]:
        """Return the fingerprint of the notes of every study that the node has worked for."""
        return {self.pinned_notes(path.stem) for path in self._pins.glob("*.json")}

    def save_result(self, study: str, result: Result, fingerprint: str) -> None:
        """Store a result, so that its job is never computed twice, and pin the study's notes."""
        write_atomically(self._pins / f"{study}.json", PinnedNotes(notes=fingerprint).canonical())
        write_atomically(self._results / f"{result.job}.json", result.canonical())

    def saved_result(self, job: str) -> Result | None:
        """Return the job's result if the node has computed it before."""
        return read_record(Result, self._results / f"{job}.json")

    def record_job(
        self, offer: JobOffer, notes: Sequence[LabelledNote], warnings: Sequence[str]
    ) -> None:
        """Record the notes that a job used, and the warnings to show with its result."""
        digest = self._note_lists.put(NoteList(notes=tuple(notes)).canonical())
        record = JobRecord(
            job=offer.job, parent=offer.parent, notes=digest, warnings=tuple(warnings)
        )
        write_atomically(self._jobs / f"{offer.job.id}.json", record.canonical(), private=True)

    def job_record(self, job: str) -> JobRecord | None:
        """Return the record of a job that the node has run. Earlier releases kept none."""
        return read_record(JobRecord, self._jobs / f"{job}.json")

    def notes_of(self, record: JobRecord) -> tuple[LabelledNote, ...]:
        """Return the notes that a job used."""
        path = self._note_lists.path(record.notes)
        return NoteList.parse(path.read_bytes(), path).notes

    def record_training(
        self, child: Manifest, ancestry: Sequence[Manifest], notes: Sequence[Note], threads: int
    ) -> None:
        """Record that `notes` trained `child`. `ancestry` runs from the genesis to the parent."""
        used = tuple(map(UsedNote.of, sorted(notes, key=lambda note: note.line)))
        ends = (ancestry[0], ancestry[-1]) if len(ancestry) > 1 else (ancestry[0],)
        record = TrainingRecord(
            time=datetime.now(UTC), checkpoint=child, ancestors=ends, threads=threads, notes=used
        )
        write_atomically(self._trainings / f"{child.id}.json", record.canonical(), private=True)

    def training(self, checkpoint: str) -> TrainingRecord:
        """Return the record of the checkpoint with this id, which the node trained."""
        path = self._trainings / f"{checkpoint}.json"
        return TrainingRecord.parse(path.read_bytes(), path)

    def trainings(self) -> list[TrainingRecord]:
        """Return the record of each checkpoint that the node trained, oldest first."""
        records = (self.training(path.stem) for path in self._trainings.glob("*.json"))
        return sorted(records, key=lambda record: record.time)

    def trained_ids(self) -> set[str]:
        """Return the id of each checkpoint that the node has a training record of."""
        return {path.stem for path in self._trainings.glob("*.json")}

    def trained_checkpoints(self) -> list[Manifest]:
        """Return each checkpoint that the node trained, without the cost of reading its notes."""
        return [_checkpoints_in(path).checkpoint for path in self._trainings.glob("*.json")]

    def find_training(self, ref: str) -> TrainingRecord:
        """Return the record of the checkpoint named by its sequence, an id prefix, or `latest`."""
        names = {record.checkpoint.id: record.checkpoint.name for record in self.trainings()}
        return self.training(find_checkpoint(ref, names))

    def record_export(self, checkpoint: Manifest, study: str, out: Path) -> None:
        """Record that a checkpoint was saved in `out`, in case it is withdrawn later."""
        record = ExportRecord(
            time=datetime.now(UTC), checkpoint=checkpoint, study=study, out=str(out.resolve())
        )
        write_atomically(self._exports / f"{record.digest}.json", record.canonical())

    def exports(self) -> list[ExportRecord]:
        """Return the record of each model that the node exported, oldest first."""
        records = (read_record(ExportRecord, path) for path in self._exports.glob("*.json"))
        return sorted(filter(None, records), key=lambda record: record.time)

    def seen_checkpoints(self) -> dict[str, SeenCheckpoint]:
        """Return by id the checkpoints that the node trained, trained on, scored or exported."""
        seen = [SeenCheckpoint(export.checkpoint, export.study) for export in self.exports()]
        jobs = (self.job_record(path.stem) for path in self._jobs.glob("*.json"))
        seen += [SeenCheckpoint(record.parent, record.job.study) for record in jobs if record]
        for path in self._trainings.glob("*.json"):
            with suppress(RefusedError):
                record = _checkpoints_in(path)
                study = record.checkpoint.job.study if record.checkpoint.job else None
                seen += [SeenCheckpoint(c, study) for c in (record.checkpoint, *record.ancestors)]
        return {checkpoint.manifest.id: checkpoint for checkpoint in seen}

    def link_encodings(self, other: "NodeState") -> None:
        """Reuse another node's cached encodings through hard links, where the disk allows it."""
        self.encodings.mkdir(exist_ok=True)
        for path in other.encodings.glob("*.safetensors"):
            with suppress(OSError):
                (self.encodings / path.name).hardlink_to(path)

    def encoded_bytes(self) -> int:
        """Return the size of the cached encodings."""
        return sum(path.stat().st_size for path in self.encodings.glob("*.safetensors"))


def find_checkpoint(ref: str, names: Mapping[str, str]) -> str:
    """Return the id that `ref` stands for, given the name of each trained checkpoint in order."""
    if not names:
        raise RefusedError(
            "By its record, this node has trained no checkpoint yet. Let it do a job."
        )
    if ref == "latest":
        return list(names)[-1]
    matches = [checkpoint for checkpoint, name in names.items() if name == ref]
    if ref and not matches:
        matches = [checkpoint for checkpoint in names if checkpoint.startswith(ref.lower())]
    if len(matches) > 1:
        ids = ", ".join(map(short_id, matches))
        raise RefusedError(f"'{ref}' fits several checkpoints. Give one id: {ids}.")
    if not matches:
        hint = suggestion(ref, dict.fromkeys(names.values()))
        raise RefusedError(f"By its record, this node trained no checkpoint '{ref}'. {hint}")
    return matches[0]


@lru_cache(maxsize=1024)
def _checkpoints_in(training: Path) -> TrainedCheckpoint:
    """Read a training record's checkpoints. Its name is their digest, so they never change."""
    return TrainedCheckpoint.parse(training.read_bytes(), training)


def read_record(kind: type[AnyRecord], path: Path) -> AnyRecord | None:
    """Read a record that can be made again, or return None if it is missing or damaged."""
    with suppress(FileNotFoundError, RefusedError):
        return kind.parse(path.read_bytes(), path)
    return None
