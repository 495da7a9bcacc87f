"""`sponge node record`: which notes went into which checkpoint, and where that is unknown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, Self

from clinic_node.pilot.folder import NodeFolder
from clinic_node.pilot.ledger_view import LedgerView, unrecorded_warning
from clinic_node.records import TrainingRecord, UsedNote
from clinic_node.state import find_checkpoint
from protocol.errors import RefusedError
from protocol.records import short_id
from protocol.rpc.listing import ListedCheckpoint


@dataclass(frozen=True, repr=False)
class NoteUse:
    """The use of one note in the training of one checkpoint."""

    checkpoint: str
    sequence: str
    trained: str
    sent: bool
    """Whether the checkpoint has left the node."""
    id: str
    patient_id: str | None
    text_sha256: str
    status: str | None = None
    """The checkpoint's status in the ledger, such as `withdrawn`, if the node knows of one."""
    recorded: bool = True
    """False if the checkpoint's notes are unknown. The note's fields are then empty."""


class Lookup(NamedTuple):
    """The note id and the patient id to look for. None stands for any."""

    note: str | None
    patient: str | None

    @classmethod
    def typed(cls, note: str | None, patient: str | None) -> Self:
        """Return the lookup of ids as a user typed them. The file's ids are stripped as well."""
        if any(id_ is not None and not id_.strip() for id_ in (note, patient)):
            raise RefusedError("--note or --patient is empty. Give an id, or leave the option out.")
        return cls(note and note.strip(), patient and patient.strip())

    def resembles(self, used: UsedNote) -> bool:
        """Return whether a note would fit if case and leading zeros did not count."""
        pairs = ((self.note, used.id), (self.patient, used.patient_id or ""))
        return all(wanted is None or _loose(wanted) == _loose(id_) for wanted, id_ in pairs)

    def fits(self, used: UsedNote) -> bool:
        """Return whether this is a note that is looked for."""
        return self.note in (None, used.id) and self.patient in (None, used.patient_id)


class NoteUses:
    """The node's record of all its checkpoints or of `ref`, completed by its view of the ledger."""

    def __init__(self, folder: NodeFolder, view: LedgerView | None, ref: str | None) -> None:
        self._folder = folder
        self._statuses = {listed.id: listed.status for listed in view.checkpoints} if view else {}
        self._trainings = folder.state.trainings()
        self._unrecorded = view.unrecorded(folder.state) if view else []
        if ref is not None:
            times = [(t.time, t.checkpoint.id, t.checkpoint.name) for t in self._trainings]
            times += [(listed.time, listed.id, listed.name) for listed in self._unrecorded]
            chosen = find_checkpoint(ref, {id_: name for _, id_, name in sorted(times)})
            self._trainings = [t for t in self._trainings if t.checkpoint.id == chosen]
            self._unrecorded = [listed for listed in self._unrecorded if listed.id == chosen]

    def find(self, lookup: Lookup) -> list[NoteUse]:
        """Return the uses that fit, and then an entry for each checkpoint with unknown notes."""
        sent_jobs = self._folder.egress_log.sent_jobs()
        known = (use for t in self._trainings for use in self._uses(t, lookup, sent_jobs))
        return [*known, *map(_unknown_use, self._unrecorded)]

    def warnings(self, lookup: Lookup) -> Iterator[str]:
        """Yield each way in which a note may have shaped a checkpoint that `find` does not show."""
        if self._unrecorded:
            yield unrecorded_warning(self._unrecorded)
        alike = [
            training
            for training in self._trainings
            if any(lookup.resembles(note) and not lookup.fits(note) for note in training.notes)
        ]
        if alike:
            yield (
                "An id that differs only in case or leading zeros is among the notes of "
                f"{_names(alike)}. Ids are compared exactly: leave the option out to list them all."
            )
        numbered = [t for t in self._trainings if _looks_numbered(t.notes)]
        if lookup.note is not None and numbered:
            yield (
                f"The notes of {_names(numbered)} are numbered. If their file had no ids, these "
                "are its rows as they were then, and the file's rows may since have moved. The "
                "`text_sha256` in --json identifies a note by its text."
            )
        if lookup.patient is not None:
            unnamed = [t for t in self._trainings if not all(n.patient_id for n in t.notes)]
            if unnamed:
                yield (
                    f"Notes with no patient id trained {_names(unnamed)}, so whether they are this "
                    "patient's is unknown. Look them up by their ids, with --note."
                )
        if any(lookup) and (tuned := [t for t in self._trainings if self._in_dev(t, lookup)]):
            yield (
                "A note with that id is in the dev split, which was not trained on but served to "
                f"calibrate or stop the training of {_names(tuned)}."
            )

    def _uses(self, training: TrainingRecord, lookup: Lookup, sent: set[str]) -> list[NoteUse]:
        child = training.checkpoint
        status, job = self._statuses.get(child.id), child.job and child.job.id
        has_left = self._folder.settings.simulated or bool(status) or job in sent
        about = (child.id, child.name, _timestamp(training.time), has_left)
        notes = filter(lookup.fits, training.notes)
        return [NoteUse(*about, n.id, n.patient_id, n.text_sha256, status) for n in notes]

    def _in_dev(self, training: TrainingRecord, lookup: Lookup) -> bool:
        state, job = self._folder.state, training.checkpoint.job
        if not (job and (job.settings.get("calibrate") or job.settings.get("patience"))):
            return False
        notes = state.notes_of(record) if (record := state.job_record(job.id)) else ()
        return any(note.split == "dev" and lookup.fits(note) for note in notes)


def _unknown_use(listed: ListedCheckpoint) -> NoteUse:
    about = (listed.id, listed.name, _timestamp(listed.time), True)
    return NoteUse(*about, "", None, "", listed.status, recorded=False)


def _loose(id_: str) -> str:
    return id_.casefold().lstrip("0")


def _looks_numbered(notes: Sequence[UsedNote]) -> bool:
    """Return whether these training notes' ids could be the row numbers of their file."""
    return all(note.id.isdecimal() and len(note.id) <= len(str(len(notes))) + 1 for note in notes)


def _timestamp(time: datetime) -> str:
    return time.isoformat(timespec="seconds")


def _names(trainings: Sequence[TrainingRecord]) -> str:
    return ", ".join(f"{t.checkpoint.name} ({short_id(t.checkpoint.id)})" for t in trainings)
