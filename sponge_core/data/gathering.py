"""Gathering a file's rows into notes, since one note may have a row for each diagnosis."""

from collections import Counter

from sponge_core.data import limits
from sponge_core.data.entries import Entry
from sponge_core.data.note import Note, text_digest
from sponge_core.data.source import NoteSource
from sponge_core.errors import InputError

# The ways in which a row with no id is joined to a note, as a warning counts them.
_REPEATS = "Rows with no id that repeat a note's patient and text, joined to it"
_CONTINUES = "Rows with no id, patient or text, joined to the note above"
_SAME_VISIT = "Rows with no id or text, joined to the note above of the same patient and visit"


class Gatherer:
    """Makes one note of the rows with the same id, or else the same patient, visit and text."""

    def __init__(self, source: NoteSource, labelled: bool, keep_texts: bool) -> None:
        self._source, self._labelled, self._keep_texts = source, labelled, keep_texts
        self.rows = 0
        self.joined: Counter[str] = Counter()
        """How many rows with no id were joined to a note, by the words that say why."""
        self._visit_above: str | None = None
        self._by_content: dict[bytes, Note] = {}

    def notes(self) -> list[Note]:
        """Read the source, and return its notes in the order of their first rows."""
        notes: dict[str, Note] = {}
        has_id, above = set(), None
        for entry in self._source.entries():
            self.rows += 1
            has_id.add(entry.id is not None)
            row = self._new_note(entry, entry.id or str(len(notes) + 1))
            note = notes.get(entry.id) if entry.id else self._note_without_id(entry, row, above)
            self._require_fields(entry, lacks_id=len(has_id) > 1 or (entry.id == "" and not note))
            if note:
                self._merge(note, row)
            else:
                note = notes[row.id] = row
                self._require_room(len(notes), entry)
            above = note, row
            self._visit_above = entry.visit if note is row or row.length else self._visit_above
        if not notes:
            raise InputError(f"{self._source.name}: the file has no notes. Add a row for each.")
        self._by_content.clear()
        return list(notes.values())

    def _new_note(self, entry: Entry, note_id: str) -> Note:
        text = entry.text or ""
        digest = text_digest(text)
        # With no id at all the text stands for the patient, so that row order decides no split.
        patient_id = entry.patient_id or f"\0{entry.id or digest.hex()}"
        kept = text if self._keep_texts else ""
        from_row = (entry.codes or (), entry.split, entry.number, entry.language, entry.group)
        return Note(note_id, patient_id, kept, len(text), digest, *from_row, row=self.rows)

    def _note_without_id(
        self, entry: Entry, row: Note, above: tuple[Note, Note] | None
    ) -> Note | None:
        """Return the note that a row with no id belongs to. `above` is the last note and row."""
        if not row.length:
            # Merged cells, and reports that print a value once, leave all but the code blank.
            lacks_key = entry.id == "" or (entry.patient_id == "" and above and above[0].length)
            is_blank = not (entry.patient_id or (entry.visit or "").strip("\0"))
            if above and lacks_key and is_blank and (entry.id == "" or above[0].given_patient_id):
                self.joined[_CONTINUES] += 1
                return above[0]
            has_visit = (entry.visit or "").strip("\0") and entry.visit == self._visit_above
            same_patient = above and above[0].given_patient_id == row.given_patient_id
            if above and above[0].length and has_visit and same_patient:
                self.joined[_SAME_VISIT] += 1
                return above[0]
        elif entry.id is None and entry.visit is not None:
            key = text_digest(repr((row.digest, row.patient_id, row.split, entry.visit)))
            if (note := self._by_content.setdefault(key, row)) is not row:
                self.joined[_REPEATS] += 1
                return note
        return None

    def _require_fields(self, entry: Entry, lacks_id: bool) -> None:
        if entry.text is None:
            fault = "there is no 'text'. Name it with `columns` (--column text=NAME)"
        elif self._labelled and entry.codes is None:
            fault = (
                "there is no 'codes'. Name their column with `columns` (--column codes=NAME), or "
                "their table with `diagnoses` (--diagnoses)"
            )
        elif lacks_id:
            fault = "an id is missing. Give every note an id, or none"
        else:
            return
        raise InputError(f"{self._source.where(entry.number)}: {fault}.")

    def _require_room(self, notes: int, entry: Entry) -> None:
        if notes > limits.MOST_NOTES:
            where = self._source.where(entry.number)
            limits.require_at_most(limits.MOST_NOTES, notes, "notes", where)

    def _merge(self, note: Note, row: Note) -> None:
        """Add a later row to its note. Either may leave blanks, as REDCap's exports do."""
        self._fill_blanks(note, row)
        where = self._source.where(row.line)
        differing = {
            "text": row.length and row.digest != note.digest,
            "patient_id": row.given_patient_id and row.patient_id != note.patient_id,
            "split": row.split and row.split != note.split,
        }
        if column := next(filter(differing.get, differing), None):
            raise InputError(
                f"{where}: the same id as {self._source.info.unit} {note.line}, but another "
                f"{column}. Give each note its own id, or name that column with `columns` "
                "(--column id=NAME)."
            )
        note.codes = limits.distinct_codes(note.codes + row.codes, where)

    def _fill_blanks(self, note: Note, row: Note) -> None:
        if row.length and not note.length:
            note.text, note.length, note.digest = row.text, row.length, row.digest
            note.line, note.row = row.line, row.row
        note.patient_id = note.given_patient_id or row.given_patient_id or note.patient_id
        note.split, note.group = note.split or row.split, note.group or row.group
        note.language = note.language or row.language


class FirstGatherer(Gatherer):
    """Gathers rows by the first reading rules, which nothing may change."""

    def _note_without_id(
        self, entry: Entry, row: Note, above: tuple[Note, Note] | None
    ) -> Note | None:
        """Return the note above, if this row and the last have one code each and add a new one."""
        if entry.id is not None or not above or not len(above[1].codes) == len(row.codes) == 1:
            return None
        note = above[0]
        same = (note.digest, note.patient_id, note.split) == (row.digest, row.patient_id, row.split)
        return note if same and row.codes[0] not in note.codes else None

    def _fill_blanks(self, note: Note, row: Note) -> None:
        """Leave the note as its first row gave it."""

    def _require_room(self, notes: int, entry: Entry) -> None:
        """Take any number of notes, since the study has read them before."""
