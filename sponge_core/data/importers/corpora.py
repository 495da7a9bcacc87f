"""The importers for published corpora: folders of texts with their codes, CodiEsp, RuMedPrime."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

from sponge_core.codes.parsing import Code
from sponge_core.data.entries import Entry, EntryReader
from sponge_core.data.importers.base import ImportedNote, ImportRequest, id_key
from sponge_core.data.importers.brat import annotated_codes
from sponge_core.data.source import DiagnosisTables, note_files
from sponge_core.errors import InputError
from sponge_core.split_names import SPLIT_NAMES, SPLITS, Split
from sponge_core.tables.files import InputFile, read_lines
from sponge_core.tables.reader import TABLE_SUFFIXES
from sponge_core.tables.rows import NoHeaderError, TableInfo

_LANGUAGES = (
    "ar bg ca cat cs da de el en es et eu fi fr gl he hr hu it ja ko lt lv nl no pl pt ro ru sk "
    "sl sr sv tr uk zh"
)
_DOCUMENT_SUFFIXES = (
    ".txt",
    ".text",
    ".rtf",
    ".htm",
    ".html",
    ".xml",
    ".doc",
    ".docx",
    ".odt",
    ".pdf",
)
_NO_TEXT = "Ids that have codes and no text"
_TEXT_FOLDERS = {"es": "text_files", "en": "text_files_en"}


def texts(request: ImportRequest) -> Iterator[ImportedNote]:
    """Yield each text. Files of one name are a text and its translations, and so one patient."""
    tables = [InputFile.at(path) for path in request.reading.diagnoses]
    if not (files := note_files(request.files, exclude=tables)):
        raise InputError(f"{request.place}: there is no .txt file. Name the folder of the texts.")
    tables = tables or _tables_of_codes(request)
    diagnoses = DiagnosisTables(tables, request.reading, request.resolver)
    annotated: defaultdict[str, list[Code]] = defaultdict(list)
    for number, file in enumerate((f for f in request.files if f.suffix == ".ann"), start=1):
        unnamed = replace(file, name=f"{request.place}, .ann file {number} in order of name")
        annotated[file.stem] += annotated_codes(unnamed, request)
    splits = _folder_splits(files)
    _count_unread_files(request, [*files, *tables])
    chosen = [f for f in files if not request.language or _language(f) in (None, request.language)]
    request.tally.leave_out("Texts in another language", count=len(files) - len(chosen))
    counts = Counter(file.stem for file in chosen)
    for stem in (stem for stem, codes in annotated.items() if codes and stem not in counts):
        request.tally.leave_out(_NO_TEXT, annotated[stem])
    for number, file in enumerate(chosen, start=1):
        stem, language = file.stem, _language(file) or request.language
        text = request.text(file, number)
        entry = diagnoses.join(Entry(number, codes=tuple(annotated[stem])), stem)
        name = f"{stem}:{language}" if counts[stem] > 1 and language else stem
        split = entry.split or splits.get(stem)
        yield ImportedNote(name, entry.patient_id or stem, text, entry.codes or (), split, language)
    _count_unused(diagnoses, request)


def _count_unused(diagnoses: DiagnosisTables, request: ImportRequest) -> None:
    """Count what the tables of codes hold that no text took."""
    tally = request.tally
    tally.leave_out(_NO_TEXT, diagnoses.unused_codes().elements(), count=diagnoses.unused)
    for reader in diagnoses.readers:
        tally.record_format(reader.info)
        for code in reader.unread.codes().elements() if reader.unread else ():
            tally.list_code(f"Codes {code.skipped}", code)
        for header, count in reader.row_codes.unclear.items() if reader.row_codes else ():
            tally.warn(
                f"Codes whose '{header[:60]}' is not understood, read as diagnoses: {count}."
            )


def _count_unread_files(request: ImportRequest, read: list[InputFile]) -> None:
    """Count by their extension the files that may be notes and are not read, such as PDFs."""
    names = {file.name for file in read}
    unread = Counter(file.suffix for file in request.files if file.name not in names)
    for suffix in (suffix for suffix in _DOCUMENT_SUFFIXES if unread[suffix]):
        what = "Files such as README.txt" if suffix == ".txt" else f"Files that are {suffix}"
        request.tally.leave_out(what, count=unread[suffix])


def _tables_of_codes(request: ImportRequest) -> list[InputFile]:
    tables = []
    for file in (file for file in request.files if file.suffix in TABLE_SUFFIXES):
        try:
            with closing(EntryReader(file, request.reading, request.resolver).diagnoses()) as rows:
                next(rows, None)
            tables.append(file)
        except NoHeaderError:
            request.tally.leave_out("Tables with no ids and codes")
    return tables


def _language(file: InputFile) -> str | None:
    """Return the language of the nearest folder with a name such as `en` or `text_files_en`."""
    folders = [*file.place.parts[-2::-1], file.name.removesuffix(str(file.place)).rstrip("/")]
    endings = (re.split(r"[_/-]", folder.lower())[-1] for folder in folders)
    return next((ending for ending in endings if ending in _LANGUAGES.split()), None)


def _folder_splits(files: list[InputFile]) -> dict[str, Split]:
    """Return the splits that folder names give, if every text has one and all three are used."""
    named = defaultdict[str, set[Split]](set)
    for file in files:
        words = re.split(r"[_/ -]", str(file.place.parent).lower())
        named[file.stem] |= {SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES}
    splits = {stem: names.pop() for stem, names in named.items() if len(names) == 1}
    return splits if len(splits) == len(named) and set(splits.values()) == set(SPLITS) else {}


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
            request.tally.leave_out("Cases with no codes")
            continue
        split = SPLIT_NAMES.get(file.place.parent.parent.name)
        codes = tuple(code._replace(text=code.text.upper()) for code in codes)
        yield ImportedNote(file.stem, file.stem, request.text(file, number), codes, split, language)
    _count_unused(diagnoses, request)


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
            yield ImportedNote(visit, id_key(patient), text, request.codes(code, 10), language="ru")
