"""The sentences that count what the reading of a file guessed or left out. None quotes a note."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from sponge_core.codes.code_label import MODEL_LABELLED, UNSURE
from sponge_core.codes.parsing import ANOTHER_SYSTEM, WORDS, Code, shown
from sponge_core.codes.systems import holds_diagnoses, system_warnings
from sponge_core.data.note import Note
from sponge_core.data.source import NO_NOTE, NoteSource
from sponge_core.data.unread import IN_THE_COLUMN

_CODES_NAMED = 5


def about_notes(notes: Sequence[Note], source: NoteSource) -> list[str]:
    """Count the notes that are left out, or whose patient or id is in doubt."""
    empty = sum(not note.length for note in notes)
    unnamed = sum(note.given_patient_id is None for note in notes)
    counts = {
        "Empty notes, left out": empty,
        "Notes with no usable code, left out": sum(not note.usable for note in notes) - empty,
        "Notes with no patient_id, each taken as a patient": unnamed * (unnamed < len(notes)),
        "Ids that have codes and no note": source.diagnoses.unused if source.diagnoses else 0,
    }
    sentences = _counted(counts)
    if repeats := _repeats_with_another_code(notes):
        sentences.append(
            f"Notes with one code that repeat another note's patient and text: {repeats}. If each "
            "row is one diagnosis, name the column of the notes' ids (--column id=NAME)."
        )
    return sentences


def about_codes(notes: Sequence[Note], corrections: Path | None) -> list[str]:
    """Count the notes' codes that were guessed or ignored."""
    pairs = Counter(pair for note in notes for pair in zip(note.codes, note.labelled, strict=False))
    ways, systems, skipped = Counter[str](), Counter[str](), Counter[str]()
    for (code, label), count in pairs.items():
        if code.skipped:
            skipped[f"What looks like a code and was {code.skipped}, ignored"] += count
        elif label.way == "unmapped" and code.version == ANOTHER_SYSTEM:
            systems[code.system] += count
        else:
            ways[WORDS if label.way == "unmapped" and shown(code) == WORDS else label.way] += count
        ways["doubted"] += count * (label.known and code.mark in ("V", "Z"))
    file = corrections or "a file of `corrections`"
    counts = {
        "Codes with no category, ignored": ways["unmapped"],
        "Diagnoses in words with no code, which only a `term_model` reads, ignored": ways[WORDS],
        "Codes marked as ruled out, ignored": ways["ruled out"],
        "Codes marked as suspected or past, read as diagnoses": ways["doubted"],
        "Diagnoses in words that are model-labelled": ways[MODEL_LABELLED],
        f"Diagnoses in words that are unsure, ignored until {file} has their code": ways[UNSURE],
        "Short codes read as their unspecified completion": ways["unspecified"],
        "Unknown codes read as their nearest ancestor": ways["ancestor"],
        "WHO codes read as their nearest ICD-10-CM code": ways["who"],
        "Codes that mean one thing in WHO ICD-10 and another in ICD-10-CM, where the other codes "
        "do not tell which. Set `icd10_edition` (--icd10-edition)": ways["ambiguous"],
    }
    return _counted(counts) + _counted(skipped) + system_warnings(systems)


def about_unread(unread: Mapping[Code, int]) -> list[str]:
    """Count the codes in each column that is not read, and say how to have them read."""
    counts: Counter[tuple[str, str, bool]] = Counter()
    for code, count in unread.items():
        if code.skipped.startswith(IN_THE_COLUMN):
            is_diagnosis = holds_diagnoses(code.system) if code.system else code.version >= 0
            counts[code.skipped, code.system, is_diagnosis] += count
    advice = (
        " If they are the notes' diagnoses, name every column to read with `columns` "
        "(--column codes=NAME)."
    )
    sentences = [
        f"{f'{system} codes' if system else 'Codes'} {where}: {count}.{advice * is_diagnosis}"
        for (where, system, is_diagnosis), count in counts.items()
    ]
    lonely = sum(count for code, count in unread.items() if code.skipped == NO_NOTE)
    return sentences + _counted({f"Codes {NO_NOTE}": lonely})


def about_zeros(doubtful: Collection[Code]) -> list[str]:
    """Name the numbers that would be other ICD-9 codes with a leading zero."""
    if not (texts := sorted({code.text for code in doubtful})):
        return []
    named = ", ".join(texts[:_CODES_NAMED]) + ", …" * (len(texts) > _CODES_NAMED)
    return [
        f"Numbers that would be other ICD-9 codes with a leading zero: {named}. If a spreadsheet "
        "has dropped the zeros, export the column as text."
    ]


def about_format(source: NoteSource, joined: Mapping[str, int]) -> list[str]:
    """Say how the files were written, wherever reading them took a guess or changed a cell."""
    tables = [source.info, *(reader.info for reader in source.readers)]
    sentences = [
        f"The text is not UTF-8, and was read as {table.encoding}. If that is wrong, set "
        "`encoding` (--encoding)."
        for table in tables
        if table.guessed
    ]
    sentences += [warning for table in tables for warning in table.warnings]
    counts = {f"Texts in {kind}, read without its markup": n for kind, n in source.markup.items()}
    counts |= joined
    for reader in source.readers:
        for key, count in reader.placeholders.items():
            counts[f"Cells of '{key}' with a mark such as NULL or a dot, read as blank"] = count
        for header, count in reader.row_codes.unclear.items() if reader.row_codes else ():
            counts[f"Codes whose '{header[:60]}' is not understood, read as diagnoses"] = count
        for header, key in reader.unread.likely_qualifiers().items() if reader.unread else ():
            sentences.append(
                f"The column '{header[:60]}' is not read, but its cells look like a `{key}`. If "
                f"it is about the codes, name it with `columns` (--column {key}=NAME)."
            )
    return list(dict.fromkeys(sentences + _counted(counts)))


def _repeats_with_another_code(notes: Sequence[Note]) -> int:
    """Count the notes that look like one more diagnosis of another note, under a row's own id."""
    first: dict[bytes, Note] = {}
    repeats = 0
    for note in notes:
        if note.length and len(note.codes) == 1:
            other = first.setdefault(note.digest, note)
            repeats += other.given_patient_id == note.given_patient_id and other.codes != note.codes
    return repeats


def _counted(counts: Mapping[str, int]) -> list[str]:
    return [f"{what}: {count}." for what, count in counts.items() if count]
