"""`sponge node record`: which notes went into which checkpoint, and where that is unknown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from clinic_node.pilot.folder import NodeFolder
from clinic_node.pilot.ledger_view import LedgerView, unrecorded_warning
from clinic_node.records import TrainingRecord, UsedNote
from clinic_node.state import find_checkpoint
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
        if lookup.patient is not None:
            unnamed = [t for t in self._trainings if not all(n.patient_id for n in t.notes)]
            if unnamed:
                yield (
                    f"Notes with no patient id trained {_names(unnamed)}, so whether they are this "
                    "patient's is unknown. Look them up by their ids, with --note."
                )
        if any(lookup) and (tuned := [t for t in self._trainings if self._in_dev(t, lookup)]):
            yield (
                f"That is in the dev split, which was not trained on but served to calibrate or "
                f"stop the training of {_names(tuned)}."
            )

    def _uses(self, training: TrainingRecord, lookup: Lookup, sent: set[str]) -> list[NoteUse]:
        child = training.checkpoint
        status, job = self._statuses.get(child.id), child.job and child.job.id
        has_left = self._folder.settings.simulated or bool(status) or job in sent
        about = (child.id, child.name, _in_words(training.time), has_left)
        notes = filter(lookup.fits, training.notes)
        return [NoteUse(*about, n.id, n.patient_id, n.text_sha256, status) for n in notes]

    def _in_dev(self, training: TrainingRecord, lookup: Lookup) -> bool:
        state, job = self._folder.state, training.checkpoint.job
        if not (job and (job.settings.get("calibrate") or job.settings.get("patience"))):
            return False
        notes = state.notes_of(record) if (record := state.job_record(job.id)) else ()
        return any(note.split == "dev" and lookup.fits(note) for note in notes)


def _unknown_use(listed: ListedCheckpoint) -> NoteUse:
    about = (listed.id, listed.name, _in_words(listed.time), True)
    return NoteUse(*about, "", None, "", listed.status, recorded=False)


def _in_words(time: datetime) -> str:
    return time.isoformat(timespec="seconds")


def _names(trainings: Sequence[TrainingRecord]) -> str:
    return ", ".join(f"{t.checkpoint.name} ({short_id(t.checkpoint.id)})" for t in trainings)
