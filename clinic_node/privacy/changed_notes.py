"""Finds whether the notes behind a waiting result are still in the hospital's file as they were.

A hospital removes a note when, for example, its patient objects. A result that was made with that
note must then not leave unless a person has been told.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from clinic_node.first_rules import first_label_spaces
from clinic_node.notes import ClinicNotes, labelled_notes, read_file
from clinic_node.records import JobRecord, LabelledNote, UsedNote
from clinic_node.settings import NodeSettings
from clinic_node.state import NodeState
from protocol.errors import RefusedError, describe_os_error
from protocol.jobs.results import Result, trained_checkpoint
from protocol.records import sha256
from sponge_core.codes.labels import LabelSpace
from sponge_core.data.read_options import ReadOptions
from sponge_core.errors import InputError

AnyNote = TypeVar("AnyNote", bound=UsedNote)


class NoteChange(NamedTuple):
    """A change in a result's notes: a `sentence` for the user, and a `digest` to identify it."""

    sentence: str
    digest: str

    @classmethod
    def of(cls, sentence: str, notes: Iterable[Hashable] = ()) -> "NoteChange":
        """Return the change that `sentence` describes, and that concerns `notes`."""
        return cls(sentence, sha256(repr(sorted(map(repr, notes)) or sentence).encode()))


class NoteWatch:
    """Compares results with the notes as they are now. It reads them again only after an edit."""

    def __init__(self, settings: NodeSettings) -> None:
        self._settings = settings
        self._state = NodeState(settings.folder)
        self._stamp: object = None
        self._known: dict[Hashable, NoteChange | None] = {}

    def change(self, result: Result) -> NoteChange | None:
        """Return how the notes that made `result` have changed, or None if they have not."""
        if (stamp := _stamp_of_files(self._settings)) != self._stamp:
            self._stamp, self._known = stamp, {}
        record = self._state.job_record(result.job)
        key = (record.notes, record.parent.labels) if record else result.job
        if key not in self._known:
            self._known[key] = self._compare(result, record)
        return self._known[key]

    def _compare(self, result: Result, record: JobRecord | None) -> NoteChange | None:
        try:
            if not record:
                return self._compare_without_record(result)
            file = read_file(self._settings, self._state.labels_of(record.parent))
            used = self._state.notes_of(record)
        except (InputError, RefusedError, OSError) as error:
            cause = describe_os_error(error) if isinstance(error, OSError) else error
            return NoteChange.of(f"Its notes may have been removed or changed. {cause}")

        def content(note: LabelledNote) -> Hashable:
            # A split that Sponge made is not in the file, and under the first rules it shifts.
            split = note.split if file.split_is_given else None
            return note.text_sha256, note.patient_id, note.categories, split

        return self._missing(used, labelled_notes(n for n in file.notes if n.usable), content)

    def _compare_without_record(self, result: Result) -> NoteChange | None:
        """Compare a result of an earlier release, which recorded only the training notes."""
        child = trained_checkpoint(result)
        if child and child.id in self._state.trained_ids():
            file = read_file(self._settings, self._state.labels_of(child))
            now = labelled_notes(note for note in file.notes if note.usable)
            used = self._state.training(child.id).notes
            if change := self._missing(used, now, lambda n: (n.text_sha256, n.patient_id)):
                return change
        if any(map(self._is_pinned, first_label_spaces(self._state))):
            return None
        return NoteChange.of(
            f"The notes in {self._settings.data} have changed since the study used them. The node "
            "has no list of this result's notes, so some may have been removed."
        )

    def _is_pinned(self, labels: LabelSpace) -> bool:
        with suppress(InputError):
            return ClinicNotes.read(self._settings, labels).fingerprint in self._state.pins()
        return False

    def _missing(
        self,
        used: Sequence[AnyNote],
        now: Sequence[AnyNote],
        content: Callable[[AnyNote], Hashable],
    ) -> NoteChange | None:
        """Compare by content, since notes without ids are numbered by their rows."""
        if not (missing := Counter(map(content, used)) - Counter(map(content, now))):
            return None
        return NoteChange.of(
            f"Notes that it was made with have since been removed from {self._settings.data}, or "
            f"changed there: {missing.total()} of {len(used)}.",
            missing.elements(),
        )


def _stamp_of_files(settings: NodeSettings) -> list[tuple[Path, int, int, int]]:
    """Return a value that changes with any edit of a file that the notes are read from."""
    options = ReadOptions.of(**settings.reading.model_dump())
    tables = (options.own_codes, options.ccsr_file, options.corrections_for(settings.data))
    stamp = []
    for source in filter(None, (settings.data, *options.diagnoses, *tables)):
        for path in (source, *sorted(source.rglob("*"))):
            with suppress(OSError):
                status = path.stat()
                stamp.append((path, status.st_ino, status.st_size, status.st_ctime_ns))
    return stamp
