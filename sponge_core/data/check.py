"""`sponge data check`: a summary of a file of notes, as every other command will read it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from typing import Any

from sponge_core.codes.ccsr import ccsr_map
from sponge_core.codes.code_label import CODE_WAYS, PHRASE_WAYS, CodeLabel
from sponge_core.codes.labels import LabelSpace
from sponge_core.codes.parsing import ANOTHER_SYSTEM, WORDS, Code, shown
from sponge_core.data.notes import Note, NoteFile
from sponge_core.data.read_options import ReadOptions
from sponge_core.files import StrPath
from sponge_core.split_names import SPLITS

RARE_BELOW = 11
ROWS_SHOWN = 10

_REASONS = {"ruled out": "marked as ruled out", "outside": "outside the study's labels"}


@dataclass(frozen=True)
class ReadAs:
    """How a file was read: its format, and the columns that were used and ignored."""

    format: str
    encoding: str | None
    separator: str | None
    sheet: str | None
    rows: int
    unit: str
    """What the numbers in `left_out` and `shared_texts` count: lines, rows, records or texts."""
    columns: dict[str, list[str]]
    """The headers that were taken for each field of a note."""
    ignored: list[str]


@dataclass(frozen=True)
class CodeCheck:
    """How one code, as it was typed, was resolved, and how many notes or rows have it."""

    code: str
    icd_version: int | None
    way: str
    categories: tuple[str, ...]
    notes: int
    reason: str | None = None
    """Why the code is not a label, if it is not."""
    read_as: str | None = None
    """For a guess, the code whose categories were taken."""


@dataclass(frozen=True)
class NoteRows:
    """A number of notes, and the rows of the first few."""

    notes: int
    rows: list[int]


@dataclass(frozen=True)
class DataCheck:
    """What a file of notes holds. It has no note's text or id."""

    notes: int
    """The number of notes with text and a known code. `left_out` has the others."""
    patients: int
    splits: dict[str, int]
    labels: dict[str, int]
    """The number of notes in each category, commonest first."""
    unmapped: dict[str, int]
    """The number of notes with each code, as typed, that has no category."""
    warnings: list[str]
    read_as: ReadAs
    split_is_given: bool
    lengths: dict[str, int]
    """The shortest, median, 95th percentile and longest note, in characters."""
    languages: dict[str, int]
    titles: dict[str, str]
    rare: list[str]
    resolved: dict[str, int]
    """How many of the file's codes were resolved in each way. `skipped` ones were not tried."""
    codes: list[CodeCheck]
    left_out: dict[str, NoteRows]
    shared_texts: list[dict[str, NoteRows]]
    """Each text that stands in several splits, with its notes in each."""
    in_words: dict[str, int]
    """How many diagnoses in words were labelled in each way. No other field counts them."""
    icd10_edition: str | None = None
    """`who` or `cm`, if the settings or the codes tell whose ICD-10 the file has."""


def check_data(notes: StrPath, *, labels: StrPath | None = None, **reading: Any) -> DataCheck:
    """Report what a file of notes holds and what would be left out.

    `labels` is a table of a study's own labels, and `reading` are the fields of `ReadOptions`.
    """
    options = ReadOptions.of(**reading)
    ccsr = ccsr_map(options.ccsr_file)
    space = None if labels is None else LabelSpace.of_table(Path(labels), ccsr)
    file = NoteFile(Path(notes), options, space, keep_texts=False)
    return _summarize(file, space.titles if space else {})


def _summarize(file: NoteFile, study_titles: Mapping[str, str]) -> DataCheck:
    titles = {**ccsr_map(file.reading.ccsr_file).titles, **study_titles}
    notes, usable = file.notes, [note for note in file.notes if note.usable]
    splits = {str(split): sum(note.split == split for note in usable) for split in SPLITS}
    categories = _commonest_first(c for note in usable for c in note.categories)
    shared = _shared_texts(usable)
    reasons = {
        "empty": [note for note in notes if not note.length],
        "no code": [note for note in notes if note.length and not note.codes],
        "no usable code": [n for n in notes if n.length and n.codes and not n.usable],
    }
    pairs = _labelled_codes(file)
    ways: Counter[str] = Counter()
    for (_, label, _), count in pairs.items():
        ways[label.way] += count
    warnings = file.warnings()
    empty = (split for split in SPLITS if not splits[split])
    warnings += [f"The {name} split is empty. A clinic that trains needs it." for name in empty]
    if shared:
        warnings.append(
            f"Texts that stand in several splits, which flatters scores: {len(shared)}."
        )
    return DataCheck(
        notes=len(usable),
        patients=len({note.patient_id for note in usable}),
        splits=splits,
        labels=categories,
        unmapped=_commonest_first(code for note in notes for code in _unmapped_codes(note)),
        warnings=warnings,
        read_as=_read_as(file),
        split_is_given=file.split_is_given,
        lengths=_lengths(sorted(note.length for note in usable)),
        languages=_commonest_first(note.language for note in usable if note.language),
        titles={category: titles[category] for category in categories},
        rare=[category for category, count in categories.items() if count < RARE_BELOW],
        resolved={way: ways[way] for way in CODE_WAYS},
        codes=_code_checks(pairs),
        left_out={reason: _rows(group) for reason, group in reasons.items() if group},
        shared_texts=shared,
        in_words={way: ways[way] for way in PHRASE_WAYS if file.reading.term_model},
        icd10_edition=file.edition,
    )


def _read_as(file: NoteFile) -> ReadAs:
    info, readers = file.source.info, file.source.readers
    columns = {key: names for reader in reversed(readers) for key, names in reader.columns.items()}
    used = {name for reader in readers for names in reader.columns.values() for name in names}
    ignored = [name for reader in readers for name in reader.headers if name and name not in used]
    written_as = (info.format, info.encoding, info.separator, info.sheet)
    return ReadAs(*written_as, file.rows, info.unit, columns, ignored)


def _unmapped_codes(note: Note) -> set[str]:
    labelled = zip(note.codes, note.labelled, strict=True)
    return {shown(code) for code, label in labelled if label.way == "unmapped"}


def _labelled_codes(file: NoteFile) -> Counter[tuple[Code, CodeLabel, bool]]:
    """Count every code of the file, with its label and whether its note is empty."""
    counts: Counter[tuple[Code, CodeLabel, bool]] = Counter()
    for note in file.notes:
        counts.update(zip(note.codes, note.labelled, repeat(not note.length)))
    counts.update({(code, CodeLabel("skipped"), False): n for code, n in file.unread.items()})
    return counts


def _code_checks(codes: Mapping[tuple[Code, CodeLabel, bool], int]) -> list[CodeCheck]:
    counts: Counter[tuple[str, CodeLabel, str]] = Counter()
    for (code, label, is_empty), count in codes.items():
        reason = _reason(code, label) or "in a note with no text" * is_empty
        counts[code.text if label.known else shown(code), label, reason] += count
    ordered = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    return [
        CodeCheck(
            text,
            label.version or None,
            label.way,
            label.categories,
            count,
            reason or None,
            label.read_as or None,
        )
        for (text, label, reason), count in ordered
        if label.way not in PHRASE_WAYS
    ]


def _reason(code: Code, label: CodeLabel) -> str:
    """Return why a code gives no category, or nothing if it gives one."""
    if label.way != "unmapped":
        return code.skipped or _REASONS.get(label.way, "")
    if code.version == ANOTHER_SYSTEM:
        return f"a code of {code.system or 'another system'}, not ICD-9 or ICD-10"
    if shown(code) == WORDS:
        return "words with no code"
    if re.fullmatch(r"\w\d\d[\d.]*-\w\d\d[\d.]*", code.text):
        return "a range, not one code"
    version = label.version or code.version
    return f"no category for it in {f'ICD-{version}' if version else 'ICD-9 or ICD-10'}"


def _shared_texts(notes: Sequence[Note]) -> list[dict[str, NoteRows]]:
    counts = Counter(note.digest for note in notes)
    copies: defaultdict[bytes, dict[str, list[Note]]] = defaultdict(dict)
    for note in notes:
        if counts[note.digest] > 1:
            copies[note.digest].setdefault(str(note.split), []).append(note)
    shared = (by_split for by_split in copies.values() if len(by_split) > 1)
    return [{split: _rows(group) for split, group in by_split.items()} for by_split in shared]


def _rows(notes: Sequence[Note]) -> NoteRows:
    return NoteRows(len(notes), [note.line for note in notes[:ROWS_SHOWN]])


def _lengths(ordered: Sequence[int]) -> dict[str, int]:
    shares = {"shortest": 0, "median": 0.5, "95th percentile": 0.95, "longest": 1}
    return {name: ordered[round(s * (len(ordered) - 1))] for name, s in shares.items() if ordered}


def _commonest_first(items: Iterable[str]) -> dict[str, int]:
    return dict(sorted(Counter(items).items(), key=lambda item: (-item[1], item[0])))
