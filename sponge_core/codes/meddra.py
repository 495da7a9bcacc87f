"""Reading MedDRA's ASCII release: each Lowest Level Term, under its Preferred Term."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sponge_core.errors import InputError
from sponge_core.tables.files import InputFile, list_files, read_chunks, split_lines
from sponge_core.tables.rows import TableInfo

_LLT, _PT, _RELEASE = "llt.asc", "pt.asc", "meddra_release.asc"
_FIELDS, _IS_CURRENT = 11, 9
_CODE = re.compile(r"\d{8}")
_LANGUAGES = {
    **{"arabic": "ar", "brazilian": "pt-br", "brazilian portuguese": "pt-br", "chinese": "zh"},
    **{"czech": "cs", "dutch": "nl", "english": "en", "estonian": "et", "finnish": "fi"},
    **{"french": "fr", "german": "de", "greek": "el", "hungarian": "hu", "italian": "it"},
    **{"japanese": "ja", "korean": "ko", "latvian": "lv", "polish": "pl", "portuguese": "pt"},
    **{"russian": "ru", "spanish": "es", "swedish": "sv"},
}


@dataclass(frozen=True)
class MeddraRelease:
    """The terms of one MedDRA release in one language."""

    release_file: str
    version: str
    language: str
    preferred_terms: dict[str, str]
    """The name of each Preferred Term."""
    lowest_level_terms: list[tuple[str, str]]
    """The Preferred Term and the name of each current Lowest Level Term."""
    parents: dict[str, str]
    """The Preferred Term of each Lowest Level Term, current or not, since old data has both."""

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a release from its folder or zip, or from the folder of its .asc files."""
        files = _files_of(path)
        _, (version, name, *_) = next(_records(files[_RELEASE], 2), (0, ["", ""]))
        if not re.fullmatch(r"\d+\.\d+", version) or not name:
            raise InputError(
                f"{files[_RELEASE]}: it does not start as 27.0$English$ does. Unpack it again."
            )
        # The Japanese release has English in its main files, and its own names beside them.
        local = {
            kind: {cells[0]: cells[1] for _, cells in _records(files[japanese], 2, "cp932")}
            for kind, japanese in ((_LLT, "llt_j.asc"), (_PT, "pt_j.asc"))
            if japanese in files
        }

        def terms(kind: str) -> Iterator[tuple[int, list[str], str]]:
            for line, cells in _records(files[kind], _FIELDS):
                if not _CODE.fullmatch(cells[0]):
                    raise InputError(f"{files[kind]}, line {line}: no code. Unpack it again.")
                yield line, cells, local.get(kind, {}).get(cells[0]) or cells[1]

        preferred = {cells[0]: term for _, cells, term in terms(_PT)}
        lowest, parents = [], {}
        for line, cells, term in terms(_LLT):
            if cells[2] not in preferred:
                raise InputError(
                    f"{files[_LLT]}, line {line}: its Preferred Term is not in {files[_PT]}. Take "
                    "both files from one release."
                )
            parents[cells[0]] = cells[2]
            if cells[_IS_CURRENT] != "N":
                lowest.append((cells[2], term))
        if not parents:
            raise InputError(f"{files[_LLT]}: it is empty. Unpack it again.")
        language = "ja" if local else _LANGUAGES.get(name.lower(), name.lower())
        return cls(files[_RELEASE].name, version, language, preferred, lowest, parents)


def require_one_version(releases: Sequence[MeddraRelease]) -> None:
    """Refuse releases that are not all of the same MedDRA version."""
    for other in releases[1:]:
        if other.version != releases[0].version:
            raise InputError(
                f"{other.release_file} is of MedDRA {other.version}, and "
                f"{releases[0].release_file} of {releases[0].version}. Give every language in one "
                "version."
            )


def _files_of(path: Path) -> dict[str, InputFile]:
    asc_files = [file for file in list_files(path) if file.suffix == ".asc"]
    mains = [file for file in asc_files if file.place.name.lower() == _LLT]
    if len(mains) > 1:
        raise InputError(f"{path} holds both {mains[0]} and {mains[1]}. Name each one's folder.")
    near = (file for file in asc_files if not mains or file.place.parent == mains[0].place.parent)
    files = {file.place.name.lower(): file for file in near}
    for name in (_LLT, _PT, _RELEASE):
        if name not in files:
            raise InputError(
                f"{path} has no {name}. Name the folder of a MedDRA release, or a table of codes "
                "and terms."
            )
    return files


def _records(
    file: InputFile, fields: int, code_page: str = "cp1252"
) -> Iterator[tuple[int, list[str]]]:
    """Yield each line's number and `$`-separated fields. A file is in UTF-8 or in `code_page`."""
    chunks = read_chunks(file, None, TableInfo(), [code_page])
    for number, line in enumerate(split_lines(file, chunks), start=1):
        if line.strip("\r\n\x1a "):
            if len(cells := [cell.strip() for cell in line.split("$")]) < fields:
                raise InputError(
                    f"{file}, line {number}: {len(cells)} fields, where MedDRA has {fields}. "
                    "Unpack it again."
                )
            yield number, cells
