"""A table as CSV, as LaTeX, and as a reader sees it."""

import csv
import io
import re
from collections.abc import Iterable
from pathlib import Path

from coordinator.report.tables.table import Cell, Table
from protocol.files import write_atomically

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}


def write_tables(folder: Path, tables: Iterable[Table]) -> None:
    for table in tables:
        for suffix, written in ((".csv", as_csv), (".tex", as_latex)):
            path = folder / f"{table.name}{suffix}"
            if table.rows:
                write_atomically(path, written(table).encode())
            else:
                path.unlink(missing_ok=True)


def as_csv(table: Table) -> str:
    """Labels and clinics' names start with a letter or a digit, so no cell is a formula."""
    writer = csv.writer(text := io.StringIO())
    ends = [f"{column}{end}" for column in table.columns for end in ("", "_low", "_high")]
    writer.writerow([*(key.replace(" ", "_") for key in table.keys), "n", *ends])
    for row in table.rows:
        figures = (part for cell in row.cells for part in cell or (None,) * 3)
        writer.writerow([*row.keys, row.size, *(f if f is None else round(f, 6) for f in figures)])
    return text.getvalue()


def as_latex(table: Table) -> str:
    """It needs the booktabs package."""
    header = [*table.keys, "n", *map(heading, table.columns)]
    rows = [[*r.keys, str(r.size), *(shown(c, table.digits) for c in r.cells)] for r in table.rows]
    lines = [" & ".join(map(_escaped, cells)) + r" \\" for cells in (header, *rows)]
    columns = "l" * len(table.keys) + "r" * (1 + len(table.columns))
    parts = [
        *(r"\begin{table}", r"\centering\footnotesize"),
        rf"\caption{{{_escaped(f'{table.title}. {table.about}')}}}",
        *(rf"\begin{{tabular}}{{{columns}}}", r"\toprule", lines[0], r"\midrule", *lines[1:]),
        *(r"\bottomrule", r"\end{tabular}", r"\end{table}"),
    ]
    return "\n".join(parts) + "\n"


def heading(column: str) -> str:
    return re.sub(r"\b(ap|auroc|prauc)\b", lambda word: word[0].upper(), column.replace("_", " "))


def shown(cell: Cell | None, digits: int) -> str:
    if cell is None:
        return "-"
    interval = "" if cell.low is None else f" ({cell.low:.{digits}f}, {cell.high:.{digits}f})"
    return f"{cell.value:.{digits}f}{interval}"


def _escaped(text: str) -> str:
    return re.sub(r"[&%$#_{}\\~^]", lambda found: _LATEX.get(found[0], f"\\{found[0]}"), text)
