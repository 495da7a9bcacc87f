"""A table of means with their intervals, and its CSV and LaTeX forms.

pandas is slow to import and large, so it is imported only when a table is exported.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

_RESAMPLES = 1000
Keys = tuple[str, ...]


class Cell(NamedTuple):
    """A figure, with its 95% interval if it has one."""

    value: float
    low: float | None = None
    high: float | None = None

    def text(self, digits: int) -> str:
        """Format the cell as in `0.500 (0.250, 0.750)`."""
        interval = "" if self.low is None else f" ({self.low:.{digits}f}, {self.high:.{digits}f})"
        return f"{self.value:.{digits}f}{interval}"


CellsByColumn = Mapping[str, Cell | None]


class Row(NamedTuple):
    """The means of the `size` evaluations that share these `keys`."""

    keys: Keys
    size: int
    cells: list[Cell | None]


@dataclass(frozen=True)
class Table:
    """One table of the report. `keys` name its label columns, and `columns` its metrics."""

    name: str
    title: str
    caption: str
    keys: Keys
    columns: Keys
    rows: list[Row]
    digits: int = 3

    def header(self) -> list[str]:
        """Return the column headings for a reader."""
        return [*self.keys, "n", *map(column_heading, self.columns)]

    def text_rows(self) -> list[list[str]]:
        """Return the rows as text for a reader, with a dash for a missing figure."""
        return [
            [*row.keys, str(row.size), *(c.text(self.digits) if c else "-" for c in row.cells)]
            for row in self.rows
        ]

    def to_csv(self) -> str:
        """Return the table as CSV. Names start with a letter or a digit, so none is a formula."""
        import pandas as pd

        header = [*(key.replace(" ", "_") for key in self.keys), "n"]
        header += [f"{column}{end}" for column in self.columns for end in ("", "_low", "_high")]
        records = []
        for row in self.rows:
            figures = (figure for cell in row.cells for figure in cell or (None, None, None))
            records.append([*row.keys, row.size, *(f and round(f, 6) for f in figures)])
        frame = pd.DataFrame(records, columns=header, dtype=object)
        return str(frame.to_csv(index=False, lineterminator="\r\n"))

    def to_latex(self) -> str:
        """Return the table as LaTeX for the booktabs package, with special characters escaped."""
        import pandas as pd

        # pandas escapes cells but not captions, so the caption passes through a table of one cell.
        caption = pd.DataFrame([f"{self.title}. {self.caption}"]).style.format(escape="latex")
        style = pd.DataFrame(self.text_rows(), columns=self.header()).style.hide()
        style.format(escape="latex").format_index(escape="latex", axis="columns")
        style.set_table_styles([{"selector": "footnotesize", "props": ":"}])
        latex: str = style.to_latex(
            caption=caption.hide().hide(axis="columns").to_string().strip(),
            column_format="l" * len(self.keys) + "r" * (1 + len(self.columns)),
            position_float="centering",
            hrules=True,
        )
        return latex


def column_heading(column: str) -> str:
    """Turn a column's key into its heading: `macro_ap` becomes `macro AP`."""
    return re.sub(r"\b(ap|auroc|prauc)\b", lambda word: word[0].upper(), column.replace("_", " "))


def average_rows(entries: Iterable[tuple[Keys, CellsByColumn]], columns: Keys) -> list[Row]:
    """Average the entries that share their keys, in the order in which the keys first come."""
    groups: defaultdict[Keys, list[CellsByColumn]] = defaultdict(list)
    for keys, cells in entries:
        groups[keys].append(cells)
    rows = [
        Row(keys, len(group), [_mean([entry[name] for entry in group]) for name in columns])
        for keys, group in groups.items()
    ]
    return [row for row in rows if any(row.cells)]


def _mean(cells: Sequence[Cell | None]) -> Cell | None:
    """Return the mean with its bootstrap interval. A single cell keeps its clinic's interval.

    The coordinator may not import `sponge_core.evaluation.bootstrap`. One test covers both.
    """
    values = np.sort([cell.value for cell in cells if cell])
    if len(values) < 2:
        return next(filter(None, cells), None)
    means = np.random.default_rng(0).choice(values, (_RESAMPLES, len(values))).mean(axis=1)
    return Cell(float(values.mean()), *np.percentile(means, [2.5, 97.5]).tolist())
