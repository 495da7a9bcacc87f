"""What every source is given, and what it gives back."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from sponge_core.codes.parsing import Code
from sponge_core.codes.resolver import Resolver
from sponge_core.data.read_options import ReadOptions
from sponge_core.errors import InputError
from sponge_core.split_names import Split
from sponge_core.tables.files import InputFile
from sponge_core.tables.reader import TABLE_SUFFIXES, read_rows
from sponge_core.tables.rows import ExpectedHeader, TableInfo, normalize_header, normalize_headers


class Imported(NamedTuple):
    id: str
    patient_id: str | None
    text: str
    codes: Sequence[Code]
    split: Split | None = None
    language: str | None = None


@dataclass
class Request:
    paths: Sequence[Path]
    files: Sequence[InputFile]
    """All that lies in `paths`."""
    reading: ReadOptions
    resolver: Resolver
    language: str | None = None
    full_text: bool = False
    left_out: Counter[str] = field(default_factory=Counter)
    """By what it is and why."""
    guessed: set[str] = field(default_factory=set)
    """Encodings."""

    @property
    def place(self) -> str:
        return ", ".join(map(str, self.paths))

    def note_facts(self, facts: TableInfo) -> None:
        if facts.guessed:
            self.guessed.add(str(facts.encoding))

    def tables(self, name: str) -> list[InputFile]:
        """The table of this name: one file, or the parts in a folder of that name."""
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
        """Each row's number, and its cells in these columns."""
        plain, facts = list(map(normalize_header, columns)), TableInfo()
        wanted = (
            f"the columns {', '.join(columns)}. Check that the file is as its publisher gives it."
        )
        header = ExpectedHeader(lambda names: set(plain) <= set(names), wanted)
        names: Sequence[str] = ()
        for row in read_rows(file, header, self.reading.dialect, facts):
            if row.names is not names:
                names, found = row.names, normalize_headers(row.names)
                if not header.fits(found):
                    raise InputError(f"{file}, {facts.unit} {row.number}: it lacks one of {wanted}")
                pick = itemgetter(*map(found.index, plain))
            cells = pick(row.cells)
            yield row.number, cells if facts.format == "CSV" else tuple(str(c or "") for c in cells)
        self.note_facts(facts)


Source = Callable[[Request], Iterator[Imported]]
