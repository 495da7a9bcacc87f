"""The importers for published corpora: folders of texts with their codes, CodiEsp, RuMedPrime."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

from sponge_core.codes.parsing import Code
from sponge_core.data.entries import Entry, EntryReader
from sponge_core.data.importers.base import ImportedNote, ImportRequest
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
_NEGATIONS = ("negation", "negated", "negative", "neg", "absent")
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
        annotated[file.stem] += _annotated_codes(unnamed, request)
    splits = _folder_splits(files)
    if request.language:
        files = [file for file in files if _language(file) in (None, request.language)]
    counts = Counter(file.stem for file in files)
    for number, file in enumerate(files, start=1):
        stem, language = file.stem, _language(file) or request.language
        text = request.text(file, number)
        entry = diagnoses.join(Entry(number, codes=tuple(annotated[stem])), stem)
        name = f"{stem}:{language}" if counts[stem] > 1 and language else stem
        split = entry.split or splits.get(stem)
        yield ImportedNote(name, entry.patient_id or stem, text, entry.codes or (), split, language)
    request.left_out["Ids that have codes and no text"] += diagnoses.unused


def _tables_of_codes(request: ImportRequest) -> list[InputFile]:
    tables = []
    for file in (file for file in request.files if file.suffix in TABLE_SUFFIXES):
        try:
            with closing(EntryReader(file, request.reading, request.resolver).diagnoses()) as rows:
                next(rows, None)
            tables.append(file)
        except NoHeaderError:
            request.left_out["Tables with no ids and codes"] += 1
    return tables


def _annotated_codes(file: InputFile, request: ImportRequest) -> list[Code]:
    """Return the codes in a brat file's normalizations and annotator notes, unless negated."""
    mentions: list[tuple[str, Code]] = []
    negated = set()
    for line in read_lines(file, request.reading.encoding, TableInfo()):
        name, middle, last = [*line.rstrip("\r\n").split("\t", 2), "", ""][:3]
        words = middle.split()
        if name[:1] == "N" and len(words) == 3:
            mentions += [(words[1], code) for code in request.codes(words[2])]
        elif name[:1] == "#" and len(words) == 2:
            for code in request.codes(last):
                # A remark in words is no code, and must not be written out as one.
                if request.resolver.is_known(code.text) or re.fullmatch(r"\S*\d\S*", code.text):
                    mentions.append((words[1], code))
        elif name[:1] in ("A", "M") and words[1:] and (words[2:] or words)[0].lower() in _NEGATIONS:
            negated.add(words[1])
    request.left_out["Negated mentions"] += sum(mention in negated for mention, _ in mentions)
    return [code for mention, code in mentions if mention not in negated]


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
