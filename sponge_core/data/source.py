"""Where a clinic's notes lie: in one table, in two, or in a folder of texts with a table."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from sponge_core.codes.resolver import Resolver
from sponge_core.data.columns import require_overrides
from sponge_core.data.entries import Entry, EntryReader, few_enough, note_text
from sponge_core.data.read_options import ReadOptions
from sponge_core.errors import InputError
from sponge_core.tables.files import STANDARD_INPUT, InputFile, list_files
from sponge_core.tables.limits import LONGEST_NOTE
from sponge_core.tables.reader import TABLE_SUFFIXES
from sponge_core.tables.rows import NoHeaderError, TableInfo
from sponge_core.tables.text import whole_text


class DiagnosisTables:
    """Codes from tables of their own, with any patients and splits that those give."""

    def __init__(
        self, files: Iterable[InputFile], reading: ReadOptions, resolver: Resolver
    ) -> None:
        self.readers = [EntryReader(file, replace(reading, sheet=None), resolver) for file in files]
        self._by_key: dict[str, Entry] = {}
        self._used: set[str] = set()
        for reader in self.readers:
            for entry in reader.diagnoses():
                self._add(entry, reader.where(entry.number))

    def _add(self, entry: Entry, where: str) -> None:
        if not (key := (entry.id if entry.join is None else entry.join) or ""):
            raise InputError(f"{where}: the id is blank. Give every row its note's id.")
        earlier = self._by_key.setdefault(key.removesuffix(".txt"), entry)
        if earlier is not entry:
            if (earlier.patient_id, earlier.split) != (entry.patient_id, entry.split):
                raise InputError(
                    f"{where}: an earlier row has this id, but another patient or split."
                )
            codes = few_enough((*(earlier.codes or ()), *(entry.codes or ())), where)
            self._by_key[key.removesuffix(".txt")] = earlier._replace(codes=codes)

    def joined(self, entry: Entry, *keys: str) -> Entry:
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
        return len(self._by_key) - len(self._used)

    def require_some_used(self, notes: object) -> None:
        if self._by_key and not self._used:
            reader = self.readers[0]
            raise InputError(
                f"{reader.where(next(iter(self._by_key.values())).number)}: no id here is that of "
                f"a note in {notes}. Name the column that both have with `columns` "
                "(--column join=NAME)."
            )


class NoteSource:
    """Its entries can be gone through again and again."""

    def __init__(self, path: Path, reading: ReadOptions, resolver: Resolver | None) -> None:
        """With no `resolver`, no codes are read."""
        self.path, self.reading = path, reading
        files, tables = list_files(path), [InputFile.at(one) for one in reading.diagnoses]
        self.texts: list[InputFile] = []
        self.reader: EntryReader | None = None
        if path.is_dir() or path.suffix.lower() == ".zip":
            self._sort_out(files, tables, resolver)
        else:
            self.reader = EntryReader(files[0], reading, resolver)
        self.name = self.reader.file.name if self.reader else str(path)
        self.diagnoses = DiagnosisTables(tables, reading, resolver) if tables and resolver else None
        self._encodings: Counter[tuple[str | None, bool]] = Counter()

    def _sort_out(
        self, files: list[InputFile], tables: list[InputFile], resolver: Resolver | None
    ) -> None:
        found = [file for file in files if file.suffix in TABLE_SUFFIXES]
        self.texts = texts_among(files, exclude=tables)
        if not self.texts and len(found) == 1:
            self.reader = EntryReader(found[0], self.reading, resolver)
        elif not self.texts:
            raise InputError(
                f"{self.path}: it holds no .txt files, and {len(found)} tables. Name the file of "
                "notes itself, or use `sponge data import`."
            )
        elif resolver and not tables:
            if len(found) != 1:
                raise InputError(
                    f"{self.path}: it holds {len(found)} tables beside its texts. Name the one "
                    "with their codes as `diagnoses` (--diagnoses), or use `sponge data import`."
                )
            tables += found

    def where(self, number: int) -> str:
        return self.reader.where(number) if self.reader else text_place(self.path, number)

    @property
    def facts(self) -> TableInfo:
        if self.reader:
            return self.reader.facts
        encodings = sorted({str(encoding) for encoding, _ in self._encodings})
        return TableInfo(
            "folder of texts", ", ".join(encodings), any(g for _, g in self._encodings), unit="text"
        )

    @property
    def readers(self) -> list[EntryReader]:
        others = self.diagnoses.readers if self.diagnoses else []
        return [*([self.reader] if self.reader else []), *others]

    def entries(self) -> Iterator[Entry]:
        for count, (entry, keys) in enumerate(
            self._of_table() if self.reader else self._of_texts()
        ):
            if not count:
                headers = [header for reader in self.readers for header in reader.headers]
                asked = {
                    k: v for k, v in self.reading.columns.items() if k != "codes" or self._labelled
                }
                require_overrides(headers, asked if self.readers else {}, self.where(entry.number))
            if self.diagnoses and not any(keys):
                raise InputError(
                    f"{self.where(entry.number)}: there is no id to find its codes by. Name the "
                    "column with `columns` (--column id=NAME)."
                )
            yield self.diagnoses.joined(entry, *keys) if self.diagnoses else entry
        if self.diagnoses:
            self.diagnoses.require_some_used(self.name)

    @property
    def _labelled(self) -> bool:
        return any(reader.resolver for reader in self.readers)

    def _of_table(self) -> Iterator[tuple[Entry, Sequence[str]]]:
        assert self.reader is not None
        try:
            for entry in self.reader.notes():
                yield entry, [(entry.id if entry.join is None else entry.join) or ""]
        except NoHeaderError:
            if (text := self._as_one_note(self.reader)) is None:
                raise
            yield Entry(1, text=text), []

    def _as_one_note(self, reader: EntryReader) -> str | None:
        """Plain text that is given to a model. What starts like a table is never taken for it."""
        file = reader.file
        plain = file.suffix == ".txt" or str(self.path) == STANDARD_INPUT
        if reader.resolver or self.reading.columns or not plain or reader.facts.format:
            return None
        text = read_text(file, self.reading, reader.facts)
        first, _, rest = text.partition("\n")
        widths = ([len(cell.split()) for cell in first.split(one)] for one in ",;\t|")
        if rest and any(len(own) > 1 and max(own) <= 2 for own in widths):
            return None
        if not reader.facts.warnings:
            reader.facts.warnings.append("It has no header with 'text', so all of it is one note.")
        return text

    def _of_texts(self) -> Iterator[tuple[Entry, Sequence[str]]]:
        stems = Counter(file.stem for file in self.texts)
        for number, file in enumerate(self.texts, start=1):
            facts, whole = TableInfo(), str(file.place.with_name(file.stem))
            text = read_text(replace(file, name=self.where(number)), self.reading, facts)
            self._encodings[facts.encoding, facts.guessed] += 1
            name = file.stem if stems[file.stem] == 1 else whole
            yield Entry(number, name, text), [whole, name]


def texts_among(files: Iterable[InputFile], exclude: Sequence[InputFile] = ()) -> list[InputFile]:
    others = {Path(file.name).absolute() for file in exclude}
    about = ("readme", "license", "licence", "source")
    return [
        file
        for file in files
        if file.suffix == ".txt" and file.stem.lower() not in about
        if Path(file.name).absolute() not in others
    ]


def text_place(folder: object, number: int) -> str:
    """A text's file name is its note's id, so no message may give it."""
    return f"{folder}, text {number} in order of name"


def read_text(file: InputFile, reading: ReadOptions, facts: TableInfo) -> str:
    return note_text(whole_text(file, reading.encoding, facts, 2 * LONGEST_NOTE), file.name)
