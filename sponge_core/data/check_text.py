"""Formats the result of `sponge data check` as text for a hospital's data team."""

from collections import Counter
from collections.abc import Iterator, Sequence

from sponge_core.codes.code_label import GUESSED_WAYS
from sponge_core.data.check import ROWS_SHOWN, DataCheck, NoteRows
from sponge_core.text_tables import table_lines

_CHARACTERS_SHOWN = 60
_CODES_SHOWN = 50
_EDITIONS = {"who": "WHO, or of a national edition", "cm": "ICD-10-CM"}
_RESOLUTIONS = {
    "exact": "as they are",
    "completions": "by the category that all their completions share",
    "unspecified": "as their unspecified completion",
    "ancestor": "as their nearest ancestor",
    "who": "by Sponge's model-labelled map of WHO ICD-10",
    "ambiguous": "with one meaning in WHO ICD-10 and another in ICD-10-CM",
    "own": "by the clinic's own table",
    "outside": "valid, but outside the study's labels",
    "ruled out": "marked as ruled out, and ignored",
    "unmapped": "with no category, and ignored",
    "skipped": "not read as a note's code",
    "model-labelled": "model-labelled",
    "corrected": "as the hospital corrected them",
    "unsure": "unsure, and ignored",
}


def check_lines(check: DataCheck) -> Iterator[str]:
    """Yield the lines that say what a file of notes holds, how it was read and what is left out."""
    splits = ", ".join(f"{count} {split}" for split, count in check.splits.items())
    yield f"{check.notes} usable notes of {check.patients} patients: {splits}"
    yield "The split is the file's own." if check.split_is_given else "Sponge made the split."
    if check.lengths:
        yield "Characters in a note: " + ", ".join(f"{k} {n:,}" for k, n in check.lengths.items())
    if check.languages:
        yield "Languages: " + ", ".join(f"{_printable(k)} {n}" for k, n in check.languages.items())
    yield from _format_lines(check)
    labels = [(code, _printable(check.titles[code]), n) for code, n in check.labels.items()]
    common = len(labels) - len(check.rare)
    yield from _section("Commonest categories, with their notes", labels[:common], left=2)
    yield from _section("Rare categories, with 10 notes or fewer", labels[common:], left=2)
    yield from _code_lines(check)
    if check.in_words:
        yield f"\nHow the {sum(check.in_words.values())} diagnoses in words were read"
        yield from table_lines([(f"  {_RESOLUTIONS[way]}", n) for way, n in check.in_words.items()])
    unit = check.read_as.unit
    left_out = [(why, rows.notes, _row_numbers(rows, unit)) for why, rows in check.left_out.items()]
    yield from _section("Left out, and why", left_out, left=3)
    shared = [
        ["; ".join(f"{split}: {_row_numbers(rows, unit)}" for split, rows in by_split.items())]
        for by_split in check.shared_texts
    ]
    yield from _section("The same text in several splits", shared)
    if check.warnings:
        yield "\nWarnings"
        yield from (f"  {_printable(warning, 1000)}" for warning in check.warnings)


def _format_lines(check: DataCheck) -> Iterator[str]:
    read = check.read_as
    separator = "tabs" if read.separator == "\t" else f"'{read.separator}'"
    facts = (
        read.format,
        read.encoding,
        read.separator and f"divided by {separator}",
        read.sheet and f"sheet '{read.sheet}'",
    )
    yield f"\nRead as {', '.join(filter(None, facts))}: {read.rows} rows"
    columns = [*read.columns.items(), *([("ignored", read.ignored)] if read.ignored else [])]
    rows = [(f"  {key}", ", ".join(map(_printable, headers[:20]))) for key, headers in columns]
    yield from table_lines(rows, left=2)


def _code_lines(check: DataCheck) -> Iterator[str]:
    total = sum(check.resolved.values())
    counts = {_RESOLUTIONS[way]: count for way, count in check.resolved.items()}
    counts["of all these, ICD-9-CM"] = sum(c.notes for c in check.codes if c.icd_version == 9)
    if rows := [(f"  {how}", n, _share(n, total)) for how, n in counts.items() if n]:
        yield f"\nHow the {total} codes were read"
        yield from table_lines(rows)
    if check.icd10_edition:
        yield f"ICD-10 codes were read as those of {_EDITIONS[check.icd10_edition]}."
    guessed = [
        (
            _printable(code.code),
            code.way,
            code.read_as or "",
            ", ".join(code.categories),
            code.notes,
        )
        for code in check.codes
        if code.way in GUESSED_WAYS
    ]
    yield from _section("Codes whose category is a guess", guessed, left=4, most=len(guessed))
    unused: Counter[tuple[str, str]] = Counter()
    for code in check.codes:
        if code.reason and code.way != "outside":
            unused[_printable(code.reason, 100), _printable(code.code)] += code.notes
    for reason in dict.fromkeys(reason for reason, _ in unused):
        listed = [(code, count) for (why, code), count in unused.most_common() if why == reason]
        yield from _section(f"Codes that give no label ({reason})", listed, most=_CODES_SHOWN)


def _share(count: int, total: int) -> str:
    """Return a percentage that is never rounded up to 100, or down to 0."""
    return f"{1 if count == total else min(max(count / total, 0.001), 0.999):.1%}"


def _section(
    heading: str, rows: Sequence[Sequence[object]], left: int = 1, most: int = ROWS_SHOWN
) -> Iterator[str]:
    """Yield a heading and the first few rows, or nothing if there are no rows."""
    if rows:
        hidden = len(rows) - most
        hint = f", of which --json gives the other {hidden}" if hidden > 0 else ""
        yield f"\n{heading}: {len(rows)}{hint}"
        yield from table_lines([(f"  {first}", *rest) for first, *rest in rows[:most]], left)


def _row_numbers(rows: NoteRows, unit: str) -> str:
    units = f"{unit}s" if rows.notes > 1 else unit
    more = ", …" if rows.notes > len(rows.rows) else ""
    return f"{units} {', '.join(map(str, rows.rows))}{more}"


def _printable(text: str, longest: int = _CHARACTERS_SHOWN) -> str:
    """Shorten text from the file, and blank out characters that could control the terminal."""
    if len(text) > longest:
        text = f"{text[: longest - 1]}…"
    return "".join(character if character.isprintable() else " " for character in text)
