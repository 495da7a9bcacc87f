"""A sequence names a checkpoint by its turns. These are pure functions.

A turn is one clinic's, as in `es`, or a round in which several train at once and are averaged, as
in `es+en`. No clinic's name has a plus in it.
"""

from collections.abc import Iterable

ClinicSequence = tuple[str, ...]


def sequence_name(sequence: ClinicSequence) -> str:
    """How a sequence is shown and typed: `es/en/it`, or `genesis` for the empty one."""
    return "/".join(sequence) or "genesis"


def turn_of(clinics: Iterable[str]) -> str:
    return "+".join(clinics)


def members(turn: str) -> list[str]:
    return turn.split("+")


def is_average(sequence: ClinicSequence) -> bool:
    return bool(sequence) and "+" in sequence[-1]


def contributors(sequence: ClinicSequence) -> ClinicSequence:
    """Each clinic that shaped it, once."""
    return tuple(dict.fromkeys(clinic for turn in sequence for clinic in members(turn)))


def parents_of(sequence: ClinicSequence) -> list[ClinicSequence]:
    if is_average(sequence):
        return [(*sequence[:-1], clinic) for clinic in members(sequence[-1])]
    return [sequence[:-1]] if sequence else []


def ancestors(sequence: ClinicSequence) -> list[ClinicSequence]:
    """From the genesis to `sequence` itself, each after all its parents."""
    found: list[ClinicSequence] = []
    for step in (sequence[:length] for length in range(len(sequence) + 1)):
        found += [*parents_of(step), step] if is_average(step) else [step]
    return found
