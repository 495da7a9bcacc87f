"""Splitting patients into train, dev and test: each by a hash, or all by stratification."""

import hashlib
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from sponge_core.split_names import Split

SHARES: dict[Split, float] = {"train": 0.7, "dev": 0.15, "test": 0.15}
_MOST_SEEDS_TRIED = 1000


def split_of(patient: str, seed: int = 0) -> Split:
    """Return a patient's split, which depends on nothing but the patient's id and `seed`."""
    digest = hashlib.sha256(f"{seed} {patient}".encode()).digest()
    draw = int.from_bytes(digest[:8]) / 2**64
    if draw < SHARES["train"]:
        return "train"
    return "dev" if draw < SHARES["train"] + SHARES["dev"] else "test"


def seed_that_fills_splits(patients: Collection[str]) -> int | None:
    """Return the lowest seed that puts a patient in every split, or None if there are too few."""
    seeds = range(_MOST_SEEDS_TRIED)
    return next((s for s in seeds if {split_of(p, s) for p in patients} == SHARES.keys()), None)


def stratified_splits(
    patients: Mapping[str, Sequence[frozenset[str]]], seed: int = 0
) -> dict[str, Split]:
    """Return a split for each patient, given the categories of each of their notes.

    This is iterative stratification (Sechidis, Tsoumakas and Vlahavas, 2011): the rarest category
    is dealt first, each patient to the split that lacks it most. One patient more or less can move
    any other, so it suits only a split that is written down. The first reading rules also use it.
    """
    counts = {p: Counter(c for note in notes for c in note) for p, notes in patients.items()}
    patients_with: dict[str, list[str]] = {}
    totals: Counter[str] = Counter()
    salt = f"{seed} " if seed else ""
    for patient in sorted(patients, key=lambda p: hashlib.sha256(f"{salt}{p}".encode()).digest()):
        totals.update(counts[patient])
        for category in counts[patient]:
            patients_with.setdefault(category, []).append(patient)

    notes = sum(map(len, patients.values()))
    # How many more notes each split should get, in all and of each category.
    room = {split: share * notes for split, share in SHARES.items()}
    lack = {split: {c: share * n for c, n in totals.items()} for split, share in SHARES.items()}
    splits: dict[str, Split] = {}
    # Unary plus drops the categories that have no patient left.
    while totals := +totals:
        category = min(totals, key=lambda c: (totals[c], c))
        for patient in patients_with[category]:
            if patient in splits:
                continue
            # Rare categories all lean to train, which would otherwise grow past its share.
            choices = [split for split in SHARES if room[split] > 0] or list(SHARES)
            # The last patients go to any splits that are still empty.
            unused = [split for split in SHARES if room[split] == SHARES[split] * notes]
            if 0 < len(patients) - len(splits) <= len(unused):
                choices = unused
            split = max(choices, key=lambda s: (lack[s][category], room[s]))
            splits[patient] = split
            room[split] -= len(patients[patient])
            totals.subtract(counts[patient])
            for other, count in counts[patient].items():
                lack[split][other] -= count
    return splits
