"""Dealing a corpus's patients to clinics. These are pure functions of its notes and a seed."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from sponge_core.codes.labels import LabelSpace
from sponge_core.data.notes import Note, split_notes
from sponge_core.errors import InputError
from sponge_core.split_names import SPLITS, Split

if TYPE_CHECKING:
    pass


Skew = Literal["none", "diagnoses", "sizes"]
Patients = Mapping[str, Sequence[Note]]

FEWEST_PATIENTS = 10
"""That a skew leaves to a clinic, if there are enough."""


def by_patient(notes: Sequence[Note]) -> dict[str, list[Note]]:
    """In an order that does not depend on the file's."""
    patients = defaultdict(list)
    for note in notes:
        patients[note.patient_id].append(note)
    return dict(sorted(patients.items()))


def deal(patients: Patients, clinics: int, skew: Skew, alpha: float, seed: int) -> dict[str, int]:
    """Each patient's clinic. Every clinic gets some of each split that has enough patients."""
    if len(patients) < len(SPLITS) * clinics:
        raise InputError(
            f"There are {len(patients)} patients, and each clinic needs one for each split. Give "
            f"at most {len(patients) // len(SPLITS)} as --clinics, or more notes."
        )
    random, names = np.random.default_rng(seed), list(patients)
    shuffled = [names[place] for place in random.permutation(len(names))]
    by_split = defaultdict(list)
    for patient in shuffled:
        by_split[str(patients[patient][0].split)].append(patient)
    if skew == "none":
        return _in_turn([p for split in sorted(by_split) for p in by_split[split]], clinics)
    share = min(1, FEWEST_PATIENTS * clinics / len(names))
    counts = {s: max(1, int(share * len(own) / clinics)) * clinics for s, own in by_split.items()}
    dealt = _in_turn([p for s in sorted(by_split) for p in by_split[s][: counts[s]]], clinics)
    leading = _leading_categories(patients) if skew == "diagnoses" else dict.fromkeys(names, "")
    shares = {one: random.dirichlet([alpha] * clinics) for one in sorted(set(leading.values()))}
    for patient in shuffled:
        if patient not in dealt:
            dealt[patient] = int(random.choice(clinics, p=shares[leading[patient]]))
    return dealt


def by_group(patients: Patients) -> dict[str, str]:
    """A patient with notes in several groups goes, whole, to the one that has most of them."""
    counts = {p: Counter(n.group for n in own if n.group) for p, own in patients.items()}
    return {p: min(own, key=lambda g: (-own[g], g)) for p, own in counts.items() if own}


def splits_of(notes: Sequence[Note], keep: bool, seed: int) -> dict[str, Split]:
    """For one clinic's patients. Given splits are kept if asked, unless one of them is empty."""
    given = {note.patient_id: note.split for note in notes if note.split}
    if keep and set(given.values()) == set(SPLITS):
        return given
    if len(given) < len(SPLITS):
        return dict.fromkeys(given, "test")
    return split_notes(notes, seed)


def _in_turn(patients: Sequence[str], clinics: int) -> dict[str, int]:
    return {patient: place % clinics for place, patient in enumerate(patients)}


def _leading_categories(patients: Patients) -> dict[str, str]:
    """Of each patient's categories, the commonest in the corpus."""
    own = {p: frozenset().union(*(n.categories for n in notes)) for p, notes in patients.items()}
    counts = Counter(category for categories in own.values() for category in categories)
    return {p: max(one, key=lambda c: (counts[c], c), default="") for p, one in own.items()}


MOST_CLINICS = 200


def label_space(table: str | PathLike[str] | None) -> LabelSpace | None:
    return None if table is None else LabelSpace.of_table(Path(table))


def require_within(option: str, given: int, least: int, most: int) -> None:
    if not least <= given <= most:
        raise InputError(f"--{option} is {given}. Give a number from {least} to {most:,}.")
