"""What a file of notes holds, as every other command will read it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from sponge_core.codes.ccsr import ccsr_map
from sponge_core.codes.labels import LabelSpace
from sponge_core.data.labelling import WAYS, WAYS_OF_WORDS, CodeLabel
from sponge_core.data.notes import Note, NoteFile
from sponge_core.data.read_options import ReadOptions
from sponge_core.split_names import SPLITS

RARE_BELOW = 11
ROWS_SHOWN = 10


@dataclass(frozen=True)
class ReadAs:
    format: str
    encoding: str | None
    separator: str | None
    sheet: str | None
    rows: int
    unit: str
    """What the numbers in `left_out` and `shared_texts` count: lines, rows, records or texts."""
    columns: dict[str, list[str]]
    """The headers that were taken for each plain name."""
    ignored: list[str]


@dataclass(frozen=True)
class CodeCheck:
    code: str
    """As it was typed."""
    icd_version: int | None
    way: str
    categories: tuple[str, ...]
    notes: int


@dataclass(frozen=True)
class Rows:
    notes: int
    rows: list[int]
    """The first few."""


@dataclass(frozen=True)
class DataCheck:
    notes: int
    """Those with text and at least one known code. `left_out` has the others."""
    patients: int
    splits: dict[str, int]
    labels: dict[str, int]
    """The notes of each category, commonest first."""
    unmapped: dict[str, int]
    """The notes of each code, as typed, that has no category."""
    warnings: list[str]
    read_as: ReadAs
    split_is_given: bool
    lengths: dict[str, int]
    """In characters."""
    languages: dict[str, int]
    titles: dict[str, str]
    rare: list[str]
    resolved: dict[str, int]
    """How many of the notes' codes went each way."""
    codes: list[CodeCheck]
    left_out: dict[str, Rows]
    shared_texts: list[dict[str, Rows]]
    """Each text that stands in several splits, with its notes in each."""
    in_words: dict[str, int]
    """Of the diagnoses in words, which no other field holds: how many went each way."""


def check_notes(
    path: Path, reading: ReadOptions | None = None, labels: LabelSpace | None = None
) -> DataCheck:
    file = NoteFile(path, reading, labels, keep_texts=False)
    notes, usable = file.notes, [note for note in file.notes if note.usable]
    splits = {str(split): sum(note.split == split for note in usable) for split in SPLITS}
    categories = _commonest_first(c for note in usable for c in note.categories)
    titles = labels.titles if labels else {}
    titles = {**ccsr_map(file.reading.ccsr_file).titles, **titles}
    codes, shared = _codes(notes), _shared_texts(usable)
    reasons = {
        "empty": [note for note in notes if not note.length],
        "no code": [note for note in notes if note.length and not note.codes],
        "no usable code": [n for n in notes if n.length and n.codes and not n.usable],
    }
    warnings, ways = file.warnings(), Counter(one.way for note in notes for one in note.labelled)
    warnings += [
        f"The {s} split is empty. A clinic that trains needs it." for s in SPLITS if not splits[s]
    ]
    if shared:
        warnings.append(
            f"Texts that stand in several splits, which flatters scores: {len(shared)}."
        )
    unmapped = (
        text
        for note in notes
        for text in {
            c.text
            for c, one in zip(note.codes, note.labelled, strict=True)
            if one.way == "unmapped"
        }
    )
    return DataCheck(
        notes=len(usable),
        patients=len({note.patient_id for note in usable}),
        splits=splits,
        labels=categories,
        unmapped=_commonest_first(unmapped),
        warnings=warnings,
        read_as=_read_as(file),
        split_is_given=file.split_is_given,
        lengths=_lengths(sorted(note.length for note in usable)),
        languages=_commonest_first(note.language for note in usable if note.language),
        titles={category: titles[category] for category in categories},
        rare=[category for category, count in categories.items() if count < RARE_BELOW],
        resolved={way: sum(one.notes for one in codes if one.way == way) for way in WAYS},
        codes=codes,
        left_out={reason: _rows(own) for reason, own in reasons.items() if own},
        shared_texts=shared,
        in_words={way: ways[way] for way in WAYS_OF_WORDS if file.reading.term_model},
    )


def _read_as(file: NoteFile) -> ReadAs:
    facts, readers = file.source.facts, file.source.readers
    columns = {key: own for reader in reversed(readers) for key, own in reader.columns.items()}
    used = {header for reader in readers for own in reader.columns.values() for header in own}
    ignored = [name for reader in readers for name in reader.headers if name and name not in used]
    about = (facts.format, facts.encoding, facts.separator, facts.sheet)
    return ReadAs(*about, file.rows, facts.unit, columns, ignored)


def _codes(notes: Sequence[Note]) -> list[CodeCheck]:
    counts: Counter[tuple[str, CodeLabel]] = Counter()
    for note in notes:
        counts.update(zip((code.text for code in note.codes), note.labelled, strict=True))
    ordered = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    return [
        CodeCheck(text, one.version or None, one.way, one.categories, count)
        for (text, one), count in ordered
        if one.way not in WAYS_OF_WORDS
    ]


def _shared_texts(notes: Sequence[Note]) -> list[dict[str, Rows]]:
    counts = Counter(note.digest for note in notes)
    copies: defaultdict[bytes, defaultdict[str, list[Note]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for note in notes:
        if counts[note.digest] > 1:
            copies[note.digest][str(note.split)].append(note)
    return [{s: _rows(own) for s, own in one.items()} for one in copies.values() if len(one) > 1]


def _rows(notes: Sequence[Note]) -> Rows:
    return Rows(len(notes), [note.line for note in notes[:ROWS_SHOWN]])


def _lengths(ordered: Sequence[int]) -> dict[str, int]:
    shares = {"shortest": 0, "median": 0.5, "95th percentile": 0.95, "longest": 1}
    return {name: ordered[round(s * (len(ordered) - 1))] for name, s in shares.items() if ordered}


def _commonest_first(items: Iterable[str]) -> dict[str, int]:
    return dict(sorted(Counter(items).items(), key=lambda item: (-item[1], item[0])))
