"""Folders of texts, one for each language, with their codes in brat's files or in tables."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

from sponge_core.codes.parsing import Code, parse_codes
from sponge_core.data.entries import Entry, EntryReader
from sponge_core.data.importers.base import Imported, Request
from sponge_core.data.source import DiagnosisTables, read_text, text_place, texts_among
from sponge_core.errors import InputError
from sponge_core.split_names import SPLIT_NAMES, SPLITS, Split
from sponge_core.tables.files import InputFile
from sponge_core.tables.reader import TABLE_SUFFIXES
from sponge_core.tables.rows import NoHeaderError, TableInfo
from sponge_core.tables.text import read_lines

_LANGUAGES = (
    "ar bg ca cat cs da de el en es et eu fi fr gl he hr hu it ja ko lt lv nl no pl pt ro ru sk "
    "sl sr sv tr uk zh"
)
_NEGATIONS = ("negation", "negated", "negative", "neg", "absent")


def texts(request: Request) -> Iterator[Imported]:
    """Files of one name are one text and its translations, and so one patient."""
    named = [InputFile.at(path) for path in request.reading.diagnoses]
    if not (files := texts_among(request.files, exclude=named)):
        raise InputError(f"{request.place}: there is no .txt file. Name the folder of the texts.")
    diagnoses = DiagnosisTables(
        named or _tables_of_codes(request), request.reading, request.resolver
    )
    annotated: defaultdict[str, list[Code]] = defaultdict(list)
    for number, file in enumerate((f for f in request.files if f.suffix == ".ann"), start=1):
        unnamed = replace(file, name=f"{request.place}, .ann file {number} in order of name")
        annotated[file.stem] += _annotated_codes(unnamed, request)
    splits = _splits(files)
    files = [
        file for file in files if request.language in (None, _language(file) or request.language)
    ]
    counts = Counter(file.stem for file in files)
    for number, file in enumerate(files, start=1):
        facts, stem, language = TableInfo(), file.stem, _language(file) or request.language
        text = read_text(
            replace(file, name=text_place(request.place, number)), request.reading, facts
        )
        request.note_facts(facts)
        entry = diagnoses.joined(Entry(number, codes=tuple(annotated[stem])), stem)
        name = f"{stem}:{language}" if counts[stem] > 1 and language else stem
        split = entry.split or splits.get(stem)
        yield Imported(name, entry.patient_id or stem, text, entry.codes or (), split, language)
    request.left_out["Ids that have codes and no text"] += diagnoses.unused


def _tables_of_codes(request: Request) -> list[InputFile]:
    tables = []
    for file in (file for file in request.files if file.suffix in TABLE_SUFFIXES):
        try:
            with closing(EntryReader(file, request.reading, request.resolver).diagnoses()) as rows:
                next(rows, None)
            tables.append(file)
        except NoHeaderError:
            request.left_out["Tables with no ids and codes"] += 1
    return tables


def _annotated_codes(file: InputFile, request: Request) -> list[Code]:
    """Those of normalizations, and of annotators' notes that are codes, unless negated."""
    found: list[tuple[str, Code]] = []
    negated, resolver, version = set(), request.resolver, request.reading.icd_version
    for line in read_lines(file, request.reading.encoding, TableInfo()):
        name, middle, last = [*line.rstrip("\r\n").split("\t", 2), "", ""][:3]
        words = middle.split()
        if name[:1] == "N" and len(words) == 3:
            found += [(words[1], code) for code in parse_codes(words[2], version, resolver.is_own)]
        elif name[:1] == "#" and len(words) == 2:
            codes = parse_codes(last, version, resolver.is_own)
            # A remark in words is no code, and must not be written out as one.
            found += [
                (words[1], c)
                for c in codes
                if resolver.is_own(c.text) or re.fullmatch(r"\S*\d\S*", c.text)
            ]
        elif name[:1] in ("A", "M") and words[1:] and (words[2:] or words)[0].lower() in _NEGATIONS:
            negated.add(words[1])
    request.left_out["Negated mentions"] += sum(mention in negated for mention, _ in found)
    return [code for mention, code in found if mention not in negated]


def _language(file: InputFile) -> str | None:
    """From the nearest folder with a name such as `en` or `text_files_en`."""
    folders = [*file.place.parts[-2::-1], file.name.removesuffix(str(file.place)).rstrip("/")]
    endings = (re.split(r"[_/-]", folder.lower())[-1] for folder in folders)
    return next((ending for ending in endings if ending in _LANGUAGES.split()), None)


def _splits(files: list[InputFile]) -> dict[str, Split]:
    """From the folders' names, if they put every text in one split and use all three."""
    found = defaultdict[str, set[Split]](set)
    for file in files:
        words = re.split(r"[_/ -]", str(file.place.parent).lower())
        found[file.stem] |= {SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES}
    splits = {stem: own.pop() for stem, own in found.items() if len(own) == 1}
    return splits if len(splits) == len(found) and set(splits.values()) == set(SPLITS) else {}
