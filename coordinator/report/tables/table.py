"""A table of means with their intervals."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

_RESAMPLES = 1000


class Cell(NamedTuple):
    value: float
    low: float | None = None
    high: float | None = None


Keys = tuple[str, ...]
Cells = Mapping[str, Cell | None]
"""By column."""


class Row(NamedTuple):
    keys: Keys
    size: int
    """How many evaluations it is the mean of."""
    cells: list[Cell | None]


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    about: str
    keys: Keys
    """The names of the columns that say what a row is of. The method comes first."""
    columns: Keys
    rows: list[Row]
    digits: int = 3


def averaged(found: Iterable[tuple[Keys, Cells]], columns: Keys) -> list[Row]:
    """A row for each of the keys, in the order in which they first come."""
    groups: defaultdict[Keys, list[Cells]] = defaultdict(list)
    for keys, cells in found:
        groups[keys].append(cells)
    rows = [
        Row(keys, len(own), [_mean([c for one in own if (c := one[name])]) for name in columns])
        for keys, own in groups.items()
    ]
    return [row for row in rows if any(row.cells)]


def _mean(cells: Sequence[Cell]) -> Cell | None:
    """Several are resampled. One alone keeps the interval that its clinic gave it, if any."""
    if len(cells) < 2:
        return cells[0] if cells else None
    values = np.sort([cell.value for cell in cells])
    means = np.random.default_rng(0).choice(values, (_RESAMPLES, len(values))).mean(axis=1)
    return Cell(float(values.mean()), *np.percentile(means, [2.5, 97.5]).tolist())
