"""Sequences, which name a checkpoint by the turns of training that led to it, as in `es/en`.

A turn is one clinic's, as in `es`, or a round in which several train at once and are averaged, as
in `es+en`. No clinic's name has a plus in it.
"""

from collections.abc import Iterable

ClinicSequence = tuple[str, ...]


def sequence_name(sequence: ClinicSequence) -> str:
    """Return a sequence as it is shown and typed: `es/en/it`, or `genesis` if it is empty."""
    return "/".join(sequence) or "genesis"


def turn_of(clinics: Iterable[str]) -> str:
    """Return the turn in which `clinics` train at once, such as `es+en`."""
    return "+".join(clinics)


def clinics_of_turn(turn: str) -> list[str]:
    """Return the clinics that train in `turn`."""
    return turn.split("+")


def is_average(sequence: ClinicSequence) -> bool:
    """Return whether the sequence ends in an average of several clinics' checkpoints."""
    return bool(sequence) and "+" in sequence[-1]


def contributors(sequence: ClinicSequence) -> ClinicSequence:
    """Return the clinics that trained anywhere in the sequence, each once and in order."""
    return tuple(dict.fromkeys(clinic for turn in sequence for clinic in clinics_of_turn(turn)))


def parents_of(sequence: ClinicSequence) -> list[ClinicSequence]:
    """Return a checkpoint's parents: none for the genesis, several for an average, else one."""
    if is_average(sequence):
        return [(*sequence[:-1], clinic) for clinic in clinics_of_turn(sequence[-1])]
    return [sequence[:-1]] if sequence else []


def ancestors(sequence: ClinicSequence) -> list[ClinicSequence]:
    """Return every sequence from the genesis to `sequence` itself, each after its parents."""
    lineage: list[ClinicSequence] = []
    for prefix in (sequence[:length] for length in range(len(sequence) + 1)):
        lineage += [*parents_of(prefix), prefix] if is_average(prefix) else [prefix]
    return lineage
