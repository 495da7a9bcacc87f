"""The importers for CodiEsp and RuMedPrime, as their publishers offer them."""

import re
from collections.abc import Iterator
from dataclasses import replace

from sponge_core.data.entries import Entry
from sponge_core.data.importers.base import ImportedNote, ImportRequest
from sponge_core.data.source import DiagnosisTables
from sponge_core.errors import InputError
from sponge_core.split_names import SPLIT_NAMES, Split
from sponge_core.tables.files import read_lines
from sponge_core.tables.reader import TABLE_SUFFIXES
from sponge_core.tables.rows import TableInfo

_TEXT_FOLDERS = {"es": "text_files", "en": "text_files_en"}


def codiesp(request: ImportRequest) -> Iterator[ImportedNote]:
    """Yield CodiEsp's cases in its official split, but not the background, which has no codes."""
    if (language := request.language or "es") not in _TEXT_FOLDERS:
        raise InputError(f"CodiEsp has no language '{language}'. Give es or en as --language.")
    tables = [f for f in request.files if re.fullmatch(r"(train|dev|test)D\.tsv", f.place.name)]
    folder = _TEXT_FOLDERS[language]
    texts = [f for f in request.files if f.suffix == ".txt" and f.place.parent.name == folder]
    if not (tables and texts):
        raise InputError(
            f"{request.place}: it lacks trainD.tsv or {folder}/. Name "
            "CodiEsp's zip, or the folder that holds its train, dev and test."
        )
    diagnoses = DiagnosisTables(tables, replace(request.reading, icd_version=10), request.resolver)
    for number, file in enumerate(texts, start=1):
        if not (codes := diagnoses.join(Entry(number), file.stem).codes):
            request.left_out["Cases with no codes"] += 1
            continue
        split = SPLIT_NAMES.get(file.place.parent.parent.name)
        codes = tuple(code._replace(text=code.text.upper()) for code in codes)
        yield ImportedNote(file.stem, file.stem, request.text(file, number), codes, split, language)
    request.left_out["Ids that have codes and no text"] += diagnoses.unused


def published_split(request: ImportRequest) -> dict[str, Split]:
    """Return each case's split in Papaioannou et al. (LREC 2022), which is not the official one."""
    splits: dict[str, Split] = {}
    for file in request.files:
        if match := re.fullmatch(r"ids_codie_(train|dev|test)\.csv", file.place.name):
            ids = (line.strip() for line in read_lines(file, None, TableInfo()))
            splits |= dict.fromkeys(filter(None, ids), SPLIT_NAMES[match[1]])
    if len(set(splits.values())) < 3:
        raise InputError(
            f"{request.place}: the published recipe needs ids_codie_train.csv, ids_codie_dev.csv "
            "and ids_codie_test.csv, from the repository of Papaioannou et al. Name their folder "
            "too."
        )
    return splits


def rumedprime(request: ImportRequest) -> Iterator[ImportedNote]:
    """Yield RuMedPrime's visits, whose text is their complaints and then their history."""
    tables = [file for file in request.files if file.suffix in TABLE_SUFFIXES]
    columns = ("new_event_id", "new_patient_id", "symptoms", "anamnesis", "icd10")
    for file in tables if len(tables) == 1 else request.tables("RuMedPrimeData"):
        for _, (visit, patient, *parts, code) in request.cells(file, *columns):
            text = "\n".join(filter(None, (part.strip() for part in parts)))
            yield ImportedNote(visit, patient, text, request.codes(code, 10), language="ru")
