"""Assigning a corpus's patients to clinics, by pure functions of its notes and a seed."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from sponge_core.data.notes import Note, stratify_notes
from sponge_core.errors import InputError
from sponge_core.split_names import SPLITS, Split

Skew = Literal["none", "diagnoses", "sizes"]
Patients = Mapping[str, Sequence[Note]]

MOST_CLINICS = 200
FEWEST_PATIENTS = 10
"""The patients that every clinic gets before any skew applies, if there are enough."""


def by_patient(notes: Sequence[Note]) -> dict[str, list[Note]]:
    """Group notes by patient, in an order that does not depend on the file's."""
    patients = defaultdict(list)
    for note in notes:
        patients[note.patient_id].append(note)
    return dict(sorted(patients.items()))


def deal(patients: Patients, clinics: int, skew: Skew, alpha: float, seed: int) -> dict[str, int]:
    """Return each patient's clinic. Every clinic gets some of each split that has enough patients.

    With a skew, the other patients go by shares drawn from Dirichlet(`alpha`): one draw for each
    leading category if the skew is `diagnoses`, and one for all patients if it is `sizes`.
    """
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
    counts = {s: max(1, int(share * len(by_split[s]) / clinics)) * clinics for s in by_split}
    dealt = _in_turn([p for s in sorted(by_split) for p in by_split[s][: counts[s]]], clinics)
    leading = _leading_categories(patients) if skew == "diagnoses" else dict.fromkeys(names, "")
    shares = {key: random.dirichlet([alpha] * clinics) for key in sorted(set(leading.values()))}
    for patient in shuffled:
        if patient not in dealt:
            dealt[patient] = int(random.choice(clinics, p=shares[leading[patient]]))
    return dealt


def by_group(patients: Patients) -> dict[str, str]:
    """Return the group that has most of each patient's notes, for the patients who have one."""
    groups = {}
    for patient, notes in patients.items():
        if counts := Counter(note.group for note in notes if note.group):
            groups[patient] = max(sorted(counts), key=counts.__getitem__)
    return groups


def splits_of(notes: Sequence[Note], seed: int) -> dict[str, Split]:
    """Split one clinic's patients. Their splits stay as they are, unless a split is empty."""
    current = {note.patient_id: note.split for note in notes if note.split}
    if set(current.values()) == set(SPLITS):
        return current
    if len(current) < len(SPLITS):
        return dict.fromkeys(current, "test")
    return stratify_notes(notes, seed)


def _in_turn(patients: Sequence[str], clinics: int) -> dict[str, int]:
    return {patient: place % clinics for place, patient in enumerate(patients)}


def _leading_categories(patients: Patients) -> dict[str, str]:
    """Return, of each patient's categories, the one that most patients in the corpus have."""
    held = {p: {c for note in notes for c in note.categories} for p, notes in patients.items()}
    counts = Counter(category for categories in held.values() for category in categories)
    return {p: max(held[p], key=lambda c: (counts[c], c), default="") for p in held}
