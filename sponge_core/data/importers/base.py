"""What every importer is given (`ImportRequest`) and what it yields (`ImportedNote`)."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import NamedTuple

from sponge_core.codes.cells import read_cell
from sponge_core.codes.parsing import Code
from sponge_core.codes.resolver import Resolver
from sponge_core.data.read_options import ReadOptions
from sponge_core.data.source import read_note, text_place
from sponge_core.errors import InputError
from sponge_core.split_names import Split
from sponge_core.tables.files import InputFile
from sponge_core.tables.reader import TABLE_SUFFIXES, read_rows
from sponge_core.tables.rows import ExpectedHeader, TableInfo, normalize_headers


class ImportedNote(NamedTuple):
    """A note as an importer finds it, before it is checked and written."""

    id: str
    patient_id: str | None
    text: str
    codes: Sequence[Code]
    split: Split | None = None
    language: str | None = None


@dataclass
class ImportRequest:
    """The files and options of one import, and a tally of what it left out or guessed."""

    place: str
    """The paths that the user named, for messages."""
    files: Sequence[InputFile]
    reading: ReadOptions
    resolver: Resolver
    language: str | None = None
    full_text: bool = False
    left_out: Counter[str] = field(default_factory=Counter)
    guessed_encodings: set[str] = field(default_factory=set)

    def record_guess(self, info: TableInfo) -> None:
        """Remember a file's encoding for a warning, if it was guessed."""
        if info.guessed:
            self.guessed_encodings.add(str(info.encoding))

    def codes(self, cell: str, version: int | None = None) -> list[Code]:
        """Parse a cell's codes, of the ICD version in the options unless `version` is given."""
        version = self.reading.icd_version if version is None else version
        return [code for code in read_cell(cell, version, self.resolver) if not code.skipped]

    def text(self, file: InputFile, number: int) -> str:
        """Read a file that is one note. Messages give its `number`, since its name is an id."""
        info = TableInfo()
        text = read_note(replace(file, name=text_place(self.place, number)), self.reading, info)
        self.record_guess(info)
        return text

    def tables(self, name: str) -> list[InputFile]:
        """Return the table of this name: one file, or the parts in a folder of that name."""
        tables = [file for file in self.files if file.suffix in TABLE_SUFFIXES]
        whole = [file for file in tables if file.stem.lower() == name.lower()]
        if len({file.name.removesuffix(".gz") for file in whole}) > 1:
            raise InputError(
                f"{whole[0]} and {whole[-1]} are both the table {name}. Name the files to read, in "
                "place of their folder."
            )
        parts = [file for file in tables if file.place.parent.name.lower() == name.lower()]
        if not (whole or parts):
            raise InputError(
                f"{self.place}: there is no table {name}, such as {name}.csv or {name}.csv.gz. "
                "Name its folder too."
            )
        return whole[:1] or parts

    def cells(self, file: InputFile, *columns: str) -> Iterator[tuple[int, tuple[str, ...]]]:
        """Yield each row's number, and its cells in these columns."""
        needed, info = normalize_headers(columns), TableInfo()
        wanted = f"the columns {', '.join(columns)}. Check that the file is as it was published."
        header = ExpectedHeader(set(needed).issubset, wanted)
        names: Sequence[str] = ()
        for row in read_rows(file, header, self.reading.dialect, info):
            if row.names is not names:
                names = row.names
                if not header.matches(names):
                    raise InputError(f"{file}, {info.unit} {row.number}: it lacks one of {wanted}")
                pick = itemgetter(*map(normalize_headers(names).index, needed))
            cells = pick(row.cells)
            yield row.number, cells if info.format == "CSV" else tuple(str(c or "") for c in cells)
        self.record_guess(info)
