"""What a file of notes holds, as every other command will read it."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from sponge_core.codes import ccsr
from sponge_core.data.columns import SPLITS
from sponge_core.data.notes import read_notes, warnings_about


@dataclass(frozen=True)
class DataCheck:
    notes: int
    """Those with text and at least one known code. `warnings` counts the others."""
    patients: int
    splits: dict[str, int]
    labels: dict[str, int]
    """The notes of each category, commonest first."""
    unmapped: dict[str, int]
    """The notes of each code, as typed, that has no category."""
    warnings: list[str]


def check_notes(path: Path) -> DataCheck:
    notes = read_notes(path)
    usable = [note for note in notes if note.usable]
    splits = {str(split): sum(note.split == split for note in usable) for split in SPLITS}
    empty = [split for split, count in splits.items() if not count]
    unmapped = Counter(code for note in notes for code in note.codes if not ccsr.resolve(code))
    return DataCheck(
        notes=len(usable),
        patients=len({note.patient_id for note in usable}),
        splits=splits,
        labels=_commonest_first(Counter(c for note in usable for c in note.categories)),
        unmapped=_commonest_first(unmapped),
        warnings=[
            *warnings_about(notes),
            *(f"The {split} split is empty. A clinic that trains needs it." for split in empty),
        ],
    )


def _commonest_first(counts: Counter[str]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))
