"""What every importer is given (`ImportRequest`) and what it yields (`ImportedNote`)."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import itemgetter
from typing import NamedTuple

from sponge_core.codes.cells import read_cell
from sponge_core.codes.parsing import Code
from sponge_core.codes.resolver import Resolver
from sponge_core.codes.who import Edition, only_edition
from sponge_core.data.importers.code_systems import CodeSystems
from sponge_core.data.importers.tally import Tally
from sponge_core.data.read_options import ReadOptions
from sponge_core.data.source import read_note, text_place
from sponge_core.errors import InputError
from sponge_core.placeholders import is_placeholder
from sponge_core.split_names import Split
from sponge_core.tables.files import InputFile
from sponge_core.tables.reader import TABLE_SUFFIXES, read_rows
from sponge_core.tables.rows import Dialect, ExpectedHeader, TableInfo, normalize_headers

_PART_NUMBER = r"[ _.-]*(?:part[_-]?)?\d[\d_-]*"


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
    """The files and options of one import, and the tally of what it left out or guessed."""

    place: str
    """The paths that the user named, for messages."""
    files: Sequence[InputFile]
    reading: ReadOptions
    resolver: Resolver
    systems: CodeSystems
    language: str | None = None
    full_text: bool = False
    tally: Tally = field(default_factory=Tally)
    editions: set[Edition | None] = field(default_factory=set)
    """The editions that the source names for its ICD-10 codes, with None if it leaves one open."""

    @property
    def edition(self) -> Edition | None:
        """The edition of ICD-10 that the options give, or else the only one of the source."""
        return self.reading.icd10_edition or only_edition(self.editions)

    def codes(self, cell: str, version: int | None = None) -> list[Code]:
        """Parse a cell's codes, of the ICD version in the options unless `version` is given."""
        version = self.reading.icd_version if version is None else version
        return list(read_cell(cell, version, self.resolver))

    def codes_in_system(self, text: str, system: str) -> list[Code]:
        """Parse the code that an export gives together with the name of its system."""
        version, edition = self.systems.identify(system, text)
        if version == 10:
            self.editions.add(edition)
        if version in (9, 10):
            return self.codes(text, version)
        return [self.tally.other_code(text, system)] if text.strip() else []

    def text(self, file: InputFile, number: int) -> str:
        """Read a file that is one note. Messages give its `number`, since its name is an id."""
        info = TableInfo()
        text = read_note(replace(file, name=text_place(self.place, number)), self.reading, info)
        self.tally.record_format(info)
        return text

    def tables(self, name: str, required: bool = True) -> list[InputFile]:
        """Return the table of this name: one file, numbered parts, or the parts in its folder."""
        tables = [file for file in self.files if file.suffix in TABLE_SUFFIXES]
        whole = [file for file in tables if file.stem.lower() == name.lower()]
        if len({file.name.removesuffix(".gz") for file in whole}) > 1:
            raise InputError(
                f"{whole[0]} and {whole[-1]} are both the table {name}. Name the files to read, in "
                "place of their folder."
            )
        parts = [file for file in tables if re.fullmatch(name + _PART_NUMBER, file.stem, re.I)]
        found = whole[:1] + parts or [file for file in tables if _is_in_folder(file, name)]
        if not required:
            # Some databases export an empty table without even its header.
            return list(filter(_has_content, found))
        if not found:
            raise InputError(
                f"{self.place}: there is no table {name}, such as {name}.csv or {name}.csv.gz. "
                "Name its folder too."
            )
        return found

    def cells(
        self,
        file: InputFile,
        *columns: str,
        optional: Sequence[str] = (),
        dialect: Dialect | None = None,
    ) -> Iterator[tuple[int, Sequence[str]]]:
        """Yield each row's number, and its cells in `columns` and then in the `optional` ones."""
        needed, info = normalize_headers(columns), TableInfo()
        wanted = f"the columns {', '.join(columns)}. Check that the file is as it was published."
        header = ExpectedHeader(set(needed).issubset, wanted)
        names: Sequence[str] = ()
        for row in read_rows(file, header, dialect or self.reading.dialect, info):
            if row.names is not names:
                names = row.names
                if not header.matches(names):
                    raise InputError(f"{file}, {info.unit} {row.number}: it lacks one of {wanted}")
                place_of = {name: place for place, name in enumerate(normalize_headers(names))}
                places = [place_of.get(name) for name in (*needed, *normalize_headers(optional))]
                # A CSV's cells are text already, and MIMIC has millions of rows.
                is_plain = info.format == "CSV" and None not in places and len(places) > 1
                pick: Callable[[Sequence[object]], Sequence[str]] = (
                    itemgetter(*places) if is_plain else partial(_as_text, places)
                )
            yield row.number, pick(row.cells)
        self.tally.record_format(info)


def id_key(cell: str) -> str:
    """Return an id as a key, or "" for a null. pandas writes 7 as 7.0 in a column with a gap."""
    key = cell.strip().removesuffix(".0")
    return key if key.isdecimal() or not is_placeholder(key) else ""


def _as_text(places: Sequence[int | None], cells: Sequence[object]) -> list[str]:
    return ["" if place is None else str(cells[place] or "") for place in places]


def _has_content(file: InputFile) -> bool:
    with file.open() as stream:
        return bool(stream.read(64).strip())


def _is_in_folder(file: InputFile, name: str) -> bool:
    """Return whether a file is a part in a folder such as `note/` or `note.parquet/year=2024/`."""
    folders = [folder for folder in file.place.parent.parts if "=" not in folder]
    return bool(folders) and folders[-1].lower().partition(".")[0] == name.lower()
