"""Finding a clinic's notes and codes: in one table, in two, or in a folder of texts and a table."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from sponge_core.codes.parsing import Code
from sponge_core.codes.resolver import Resolver
from sponge_core.codes.who import Edition, only_edition
from sponge_core.data import limits
from sponge_core.data.entries import Entry, EntryReader
from sponge_core.data.first_rules import FirstEntryReader
from sponge_core.data.markup import without_markup
from sponge_core.data.read_options import ReadOptions
from sponge_core.errors import InputError, suggestion
from sponge_core.reading_rules import FIRST_RULES, Rules
from sponge_core.tables.files import STANDARD_INPUT, InputFile, list_files, read_text
from sponge_core.tables.reader import SEPARATORS, TABLE_SUFFIXES
from sponge_core.tables.rows import NoHeaderError, TableInfo, normalize_header, normalize_headers

NO_NOTE = "in a row of diagnoses that is joined to no note"


class DiagnosisTables:
    """Tables that give codes, and perhaps a patient and a split, to notes that are elsewhere."""

    def __init__(
        self, files: Iterable[InputFile], reading: ReadOptions, resolver: Resolver
    ) -> None:
        self._rules, reading = resolver.rules, replace(reading, sheet=None)
        self.readers = [_reader(file, reading, resolver, self._rules) for file in files]
        self._without_key: Counter[Code] = Counter()
        self._by_key: dict[str, Entry] = {}
        self._used: set[str] = set()
        for reader in self.readers:
            for entry in reader.diagnoses():
                self._add(entry, reader.where(entry.number))

    def _add(self, entry: Entry, where: str) -> None:
        if entry.join == "" and self._rules != FIRST_RULES:
            # A diagnosis may well be recorded outside any visit.
            self._without_key.update(entry.codes or ())
            return
        if not entry.join_key:
            raise InputError(f"{where}: the id is blank. Give every row its note's id.")
        key = entry.join_key.removesuffix(".txt")
        entry = entry._replace(text=None, visit=None) if key not in self._by_key else entry
        earlier = self._by_key.setdefault(key, entry)
        if self._rules != FIRST_RULES:
            limits.require_at_most(limits.MOST_IDS_WITH_CODES, len(self._by_key), "ids", where)
        if (earlier.patient_id, earlier.split) != (entry.patient_id, entry.split):
            raise InputError(f"{where}: an earlier row has this id, but another patient or split.")
        if earlier is not entry:
            codes = limits.distinct_codes((*(earlier.codes or ()), *(entry.codes or ())), where)
            self._by_key[key] = earlier._replace(codes=codes)

    def join(self, entry: Entry, *keys: str) -> Entry:
        """Return a note's entry with what the tables give for the first of `keys` in them."""
        keys = tuple(key.removesuffix(".txt") for key in keys)
        if (key := next((key for key in keys if key in self._by_key), None)) is None:
            return entry._replace(codes=entry.codes or ())
        self._used.add(key)
        other = self._by_key[key]
        return entry._replace(
            codes=tuple(dict.fromkeys((*(entry.codes or ()), *(other.codes or ())))),
            patient_id=entry.patient_id or other.patient_id,
            split=entry.split or other.split,
            language=entry.language or other.language,
            group=entry.group or other.group,
        )

    @property
    def unused(self) -> int:
        """The number of ids that no note has been joined to."""
        return len(self._by_key) - len(self._used)

    @property
    def unused_entries(self) -> list[Entry]:
        """The entry of each id that no note has been joined to."""
        return [entry for key, entry in self._by_key.items() if key not in self._used]

    def unused_codes(self) -> Counter[Code]:
        """Count the codes that were joined to no note."""
        codes = Counter(code for entry in self.unused_entries for code in entry.codes or ())
        return codes + self._without_key

    def require_some_used(self, notes_name: str) -> None:
        """Refuse tables that matched no note, which means that the wrong column was joined."""
        if self._by_key and not self._used:
            where = self.readers[0].where(next(iter(self._by_key.values())).number)
            raise InputError(
                f"{where}: no id here is that of a note in {notes_name}. Name the column that both "
                "have with `columns` (--column join=NAME)."
            )


class NoteSource:
    """The files that hold a set of notes. Without a `resolver`, their codes are not read."""

    def __init__(
        self, path: Path, reading: ReadOptions, resolver: Resolver | None, rules: Rules
    ) -> None:
        self.path, self._reading, self._resolver, self._rules = path, reading, resolver, rules
        self.markup: Counter[str] = Counter()
        """How many texts were RTF, and how many HTML."""
        files = list_files(path)
        code_tables = [InputFile.at(table) for table in reading.diagnoses]
        self._texts: list[InputFile] = []
        if path.is_dir() or path.suffix.lower() == ".zip":
            self._texts = note_files(files, exclude=code_tables)
            files = [file for file in files if file.suffix in TABLE_SUFFIXES]
        if not self._texts and len(files) != 1:
            raise InputError(
                f"{path}: it holds no .txt files, and {len(files)} tables. Name the file of notes "
                "itself, or use `sponge data import`."
            )
        if self._texts and resolver and not code_tables:
            if len(files) != 1:
                raise InputError(
                    f"{path}: it holds {len(files)} tables beside its texts. Name the one with "
                    "their codes as `diagnoses` (--diagnoses), or use `sponge data import`."
                )
            code_tables = files
        self._table = None if self._texts else _reader(files[0], reading, resolver, rules)
        self.name = self._table.file.name if self._table else str(path)
        self.info = self._table.info if self._table else TableInfo("folder of texts", unit="text")
        self.readers = [self._table] if self._table else []
        self.diagnoses = None
        if code_tables and resolver:
            self.diagnoses = DiagnosisTables(code_tables, reading, resolver)
            self.readers += self.diagnoses.readers

    def where(self, number: int) -> str:
        """Name a row, or a text in the folder, for a message."""
        return self._table.where(number) if self._table else text_place(self.path, number)

    def entries(self) -> Iterator[Entry]:
        """Read the files anew, and yield each row or text joined to its diagnoses."""
        entries = self._table_entries(self._table) if self._table else self._text_entries()
        self.markup.clear()
        written = plain = None
        for place, (entry, keys) in enumerate(entries):
            # With a row for each diagnosis, the same text comes many times in a row.
            if entry.text != written:
                written, plain = entry.text, self._plain_text(entry)
            if plain != entry.text:
                entry = entry._replace(text=plain)
            if place == 0 and self.readers:
                self._require_chosen_columns(self.where(entry.number))
            may_have_none = entry.join == "" and self._rules != FIRST_RULES
            if self.diagnoses and not any(keys) and not may_have_none:
                raise InputError(
                    f"{self.where(entry.number)}: there is no id to find its codes by. Name the "
                    "column with `columns` (--column id=NAME)."
                )
            yield self.diagnoses.join(entry, *keys) if self.diagnoses else entry
        if self.diagnoses:
            self.diagnoses.require_some_used(self.name)

    @property
    def has_floats(self) -> bool:
        """Whether a table wrote a code as a decimal number, such as `4019.0`."""
        return any(reader.row_codes and reader.row_codes.has_floats for reader in self.readers)

    @property
    def edition(self) -> Edition | None:
        """The edition of ICD-10 that the tables' columns name, if they name only one."""
        read = (reader.row_codes for reader in self.readers if reader.row_codes)
        return only_edition({edition for codes in read for edition in codes.editions})

    def unread_codes(self) -> Counter[Code]:
        """Count the codes in columns that are not read, and those for which there is no note."""
        codes: Counter[Code] = Counter()
        for reader in self.readers:
            codes.update(reader.unread.codes() if reader.unread else {})
        for code, count in self.diagnoses.unused_codes().items() if self.diagnoses else ():
            codes[code._replace(skipped=code.skipped or NO_NOTE)] += count
        return codes

    def _plain_text(self, entry: Entry) -> str | None:
        if not (text := entry.text):
            return text
        where = self.where(entry.number)
        if self._rules != FIRST_RULES:
            if len(text) > 2 * limits.LONGEST_NOTE:
                raise limits.note_too_long(where)
            if len(text) > limits.MOST_TAGS and text.count("<") > limits.MOST_TAGS:
                raise InputError(
                    f"{where}: the text has over {limits.MOST_TAGS:,} tags, which is the limit. "
                    "Export it as plain text."
                )
            try:
                text, kind = without_markup(text)
            except ValueError:
                raise InputError(
                    f"{where}: the text is damaged RTF. Export it as plain text."
                ) from None
            if kind:
                self.markup[kind] += 1
        return limits.normalize_note(text, where)

    def _require_chosen_columns(self, where: str) -> None:
        """Refuse a header in the `columns` setting that none of the tables has."""
        headers = [header for reader in self.readers for header in reader.headers]
        for key, chosen in self._reading.columns.items():
            for header in chosen if key != "codes" or self._resolver else ():
                if normalize_header(header) not in normalize_headers(headers):
                    raise InputError(
                        f"{where}: there is no column '{header}', which was given for '{key}'."
                        f"{suggestion(header, headers) or ' Check its spelling.'}"
                    )

    def _table_entries(self, table: EntryReader) -> Iterator[tuple[Entry, Sequence[str]]]:
        try:
            yield from ((entry, [entry.join_key]) for entry in table.notes())
        except NoHeaderError:
            if (text := self._as_one_note(table.file)) is None:
                raise
            yield Entry(1, text=text), []

    def _as_one_note(self, file: InputFile) -> str | None:
        """Return a plain text that is given to a model, unless it starts like a table."""
        is_plain = file.suffix == ".txt" or str(self.path) == STANDARD_INPUT
        if self._resolver or self._reading.columns or not is_plain or self.info.format:
            return None
        text = read_note(file, self._reading, self.info)
        first_line, _, rest = text.partition("\n")
        for cells in map(first_line.split, SEPARATORS):
            if rest and len(cells) > 1 and all(len(cell.split()) <= 2 for cell in cells):
                return None
        self.info.warnings = ["It has no header with 'text', so all of it is one note."]
        return text

    def _text_entries(self) -> Iterator[tuple[Entry, Sequence[str]]]:
        stems = Counter(file.stem for file in self._texts)
        encodings = set()
        for number, file in enumerate(self._texts, start=1):
            info = TableInfo()
            text = read_note(replace(file, name=self.where(number)), self._reading, info)
            encodings.add(str(info.encoding))
            self.info.guessed |= info.guessed
            in_folder = str(file.place.with_name(file.stem))
            note_id = file.stem if stems[file.stem] == 1 else in_folder
            yield Entry(number, note_id, text), [in_folder, note_id]
        self.info.encoding = ", ".join(sorted(encodings))


def _reader(
    file: InputFile, reading: ReadOptions, resolver: Resolver | None, rules: Rules
) -> EntryReader:
    return (FirstEntryReader if rules == FIRST_RULES else EntryReader)(file, reading, resolver)


def note_files(files: Iterable[InputFile], exclude: Sequence[InputFile]) -> list[InputFile]:
    """Return the `.txt` files that are notes, which a README or a licence is not."""
    excluded = {Path(file.name).absolute() for file in exclude}
    not_notes = ("readme", "license", "licence", "source")
    texts = (file for file in files if file.suffix == ".txt" and file.stem.lower() not in not_notes)
    return [file for file in texts if Path(file.name).absolute() not in excluded]


def text_place(folder: object, number: int) -> str:
    """Name a text by its place in a folder. Its file name is an id, which no message may give."""
    return f"{folder}, text {number} in order of name"


def read_note(file: InputFile, reading: ReadOptions, info: TableInfo) -> str:
    """Return the normalized text of a file that is one note."""
    text = read_text(file, reading.encoding, info, 2 * limits.LONGEST_NOTE)
    return limits.normalize_note(text, file.name)
