"""MedDRA's ASCII release: each Lowest Level Term, under its Preferred Term."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sponge_core.errors import InputError
from sponge_core.tables.files import InputFile, list_files

_LLT, _PT, _RELEASE = "llt.asc", "pt.asc", "meddra_release.asc"
_FIELDS = 11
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
    described_in: str
    version: str
    language: str
    preferred: dict[str, str]
    """The name of each Preferred Term."""
    lowest: list[tuple[str, str]]
    """The Preferred Term and the name of each current Lowest Level Term."""
    parents: dict[str, str]
    """Of each Lowest Level Term, current or not, since old data has both."""

    @classmethod
    def read(cls, path: Path) -> Self:
        """From a release's folder or zip, or from the folder of its .asc files."""
        files = _files_of(path)
        _, (version, name, *_) = next(_records(files[_RELEASE], 2), (0, ["", ""]))
        if not re.fullmatch(r"\d+\.\d+", version) or not name:
            raise InputError(
                f"{files[_RELEASE]}: it does not start as 27.0$English$ does. Unpack it again."
            )
        language = _LANGUAGES.get(name.lower(), name.lower())
        # The Japanese release has English in its main files, and its own names beside them.
        local = {
            kind: {cells[0]: cells[1] for _, cells in _records(files[own], 2, "cp932")}
            for kind, own in ((_LLT, "llt_j.asc"), (_PT, "pt_j.asc"))
            if own in files
        }

        def named(kind: str) -> Iterator[tuple[int, list[str], str]]:
            for line, cells in _records(files[kind], _FIELDS):
                if not _CODE.fullmatch(cells[0]):
                    raise InputError(f"{files[kind]}, line {line}: no code. Unpack it again.")
                yield line, cells, local.get(kind, {}).get(cells[0]) or cells[1]

        preferred, lowest, parents = {c[0]: own for _, c, own in named(_PT)}, [], {}
        for line, cells, own in named(_LLT):
            if cells[2] not in preferred:
                raise InputError(
                    f"{files[_LLT]}, line {line}: its Preferred Term is not in {files[_PT]}. Take "
                    "both files from one release."
                )
            parents[cells[0]] = cells[2]
            lowest += [(cells[2], own)] * (cells[9] != "N")
        if not parents:
            raise InputError(f"{files[_LLT]}: it is empty. Unpack it again.")
        spoken = "ja" if local else language
        return cls(files[_RELEASE].name, version, spoken, preferred, lowest, parents)


def require_one_version(releases: Sequence[MeddraRelease]) -> None:
    for other in releases[1:]:
        if other.version != releases[0].version:
            raise InputError(
                f"{other.described_in} is of MedDRA {other.version}, and "
                f"{releases[0].described_in} of {releases[0].version}. Give every language in one "
                "version."
            )


def _files_of(path: Path) -> dict[str, InputFile]:
    found = [file for file in list_files(path) if file.suffix == ".asc"]
    mains = [file for file in found if file.place.name.lower() == _LLT]
    if len(mains) > 1:
        raise InputError(f"{path} holds both {mains[0]} and {mains[1]}. Name each one's folder.")
    near = (file for file in found if not mains or file.place.parent == mains[0].place.parent)
    files = {file.place.name.lower(): file for file in near}
    for name in (_LLT, _PT, _RELEASE):
        if name not in files:
            raise InputError(
                f"{path} has no {name}. Name the folder of a MedDRA release, or a table of codes "
                "and terms."
            )
    return files


def _records(
    file: InputFile, fields: int, otherwise: str = "cp1252"
) -> Iterator[tuple[int, list[str]]]:
    """Quotation marks are text. Western languages are not in UTF-8."""
    with file.open() as stream:
        content = stream.read()
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = content.decode(otherwise, "replace")
    for number, line in enumerate(text.split("\n"), start=1):
        if line.strip("\r\x1a "):
            if len(cells := [cell.strip() for cell in line.split("$")]) < fields:
                raise InputError(
                    f"{file}, line {number}: {len(cells)} fields, where MedDRA has {fields}. "
                    "Unpack it again."
                )
            yield number, cells
