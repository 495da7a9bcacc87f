"""`data check` as a page for a data team."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from deploy.cli.printing import print_table

if TYPE_CHECKING:
    from sponge_core.data.check import DataCheck, Rows

_SHOWN = 10
_WAYS = {
    "exact": "as they are",
    "completions": "by the category that all their completions share",
    "unspecified": "as their unspecified completion",
    "ancestor": "as their nearest ancestor",
    "own": "by the clinic's own table",
    "outside": "sound, and outside the study's labels",
    "ruled out": "marked as ruled out, and ignored",
    "unmapped": "with no category, and ignored",
    "model-labelled": "model-labelled",
    "corrected": "as the hospital corrected them",
    "unsure": "unsure, and ignored",
}


def print_check(found: "DataCheck") -> None:
    splits = ", ".join(f"{count} {split}" for split, count in found.splits.items())
    print(f"{found.notes} usable notes of {found.patients} patients: {splits}")
    print("The split is the file's own." if found.split_is_given else "Sponge made the split.")
    if found.lengths:
        print("Characters in a note:", ", ".join(f"{k} {n:,}" for k, n in found.lengths.items()))
    if found.languages:
        print("Languages:", ", ".join(f"{_shown(k)} {n}" for k, n in found.languages.items()))
    _print_reading(found)
    _print_categories(found)
    _print_codes(found)
    if found.in_words:
        print(f"\nHow the {sum(found.in_words.values())} diagnoses in words were read")
        print_table([(f"  {_WAYS[way]}", count) for way, count in found.in_words.items()])
    unit = found.read_as.unit
    left_out = [(why, own.notes, _listed(own, unit)) for why, own in found.left_out.items()]
    _print_first("Left out, and why", left_out, left=3)
    shared = [
        ["; ".join(f"{split}: {_listed(own, unit)}" for split, own in one.items())]
        for one in found.shared_texts
    ]
    _print_first("The same text in several splits", shared)
    if found.warnings:
        print("\nWarnings", *(f"  {warning}" for warning in found.warnings), sep="\n")


def _print_reading(found: "DataCheck") -> None:
    read = found.read_as
    separator = read.separator and ("tabs" if read.separator == "\t" else f"'{read.separator}'")
    facts = (
        read.encoding,
        separator and f"divided by {separator}",
        read.sheet and f"sheet '{read.sheet}'",
    )
    print(f"\nRead as {', '.join(filter(None, (read.format, *facts)))}: {read.rows} rows")
    rows = [*read.columns.items(), *([("ignored", read.ignored)] if read.ignored else [])]
    if rows:
        print_table([(f"  {key}", ", ".join(map(_shown, own[:20]))) for key, own in rows], left=2)


def _print_categories(found: "DataCheck") -> None:
    rows = [(code, _shown(found.titles[code]), notes) for code, notes in found.labels.items()]
    common = len(rows) - len(found.rare)
    _print_first("Commonest categories, with their notes", rows[:common], left=2)
    _print_first("Rare categories, with 10 notes or fewer", rows[common:], left=2)


def _print_codes(found: "DataCheck") -> None:
    total = sum(found.resolved.values())
    ways = [(_WAYS[way], n, f"{n / total:.1%}") for way, n in found.resolved.items() if n]
    if icd9 := sum(one.notes for one in found.codes if one.icd_version == 9):
        ways.append(("of all these, ICD-9-CM", icd9, f"{icd9 / total:.1%}"))
    if ways:
        print(f"\nHow the {total} codes were read")
        print_table([(f"  {what}", *counts) for what, *counts in ways])
    guessed = [
        (_shown(one.code), one.way, ", ".join(one.categories), one.notes)
        for one in found.codes
        if one.way in ("unspecified", "ancestor")
    ]
    _print_first("Codes whose category is a guess", guessed, left=3)
    _print_first("Codes with no category", [(_shown(c), n) for c, n in found.unmapped.items()])


def _print_first(heading: str, rows: Sequence[Sequence[object]], left: int = 1) -> None:
    if rows:
        rest = f", of which --json gives the other {len(rows) - _SHOWN}" * (len(rows) > _SHOWN)
        print(f"\n{heading}: {len(rows)}{rest}")
        print_table([(f"  {first}", *others) for first, *others in rows[:_SHOWN]], left)


def _listed(rows: "Rows", unit: str) -> str:
    more = ", …" * (rows.notes > len(rows.rows))
    return f"{unit}{'s' * (rows.notes > 1)} {', '.join(map(str, rows.rows))}{more}"


def _shown(text: str) -> str:
    """What a file holds must not steer the terminal."""
    plain = "".join(c if c.isprintable() else " " for c in text[:61])
    return plain if len(plain) <= 60 else f"{plain[:59]}…"
