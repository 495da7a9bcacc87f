"""A table's first column as a plot, with its intervals."""

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from coordinator.report.charts import WIDTH, shortened
from coordinator.report.tables.export import heading
from coordinator.report.tables.table import Cell, Table

_CURVES = ("length", "rank")


def table_plot(table: Table) -> Figure:
    """Each method has a colour. A count runs along the bottom, and anything else down the side."""
    series: dict[str, dict[str, Cell]] = {}
    for row in table.rows:
        if cell := row.cells[0]:
            series.setdefault(row.keys[0], {})[", ".join(row.keys[1:]) or row.keys[0]] = cell
    names = list(dict.fromkeys(name for own in series.values() for name in own))
    is_curve, points = table.keys[-1] in _CURVES, sum(map(len, series.values()))
    figure = Figure((WIDTH, 3 if is_curve else 1.1 + max(0.24 * len(names), 0.1 * points)))
    axes, measure = figure.subplots(), heading(table.columns[0])
    for place, (label, own) in enumerate(series.items()):
        values = np.array([cell.value for cell in own.values()])
        ends = np.array([cell[1:] for cell in own.values()], dtype=float).T
        colour = colormaps["tab10"](place % 10)
        if is_curve:
            axes.plot(counts := list(map(int, own)), values, ".-", color=colour, label=label)
            axes.fill_between(counts, *ends, color=colour, alpha=0.15, linewidth=0)
        else:
            shift = 0.7 * ((place + 0.5) / len(series) - 0.5) * (len(names) < points)
            rows = [names.index(name) + shift for name in own]
            axes.plot(values, rows, "o", markersize=4, color=colour, label=label)
            axes.hlines(rows, *ends, color=colour, linewidth=1)
    if is_curve:
        axes.set(xlabel=table.keys[-1], ylabel=measure)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    else:
        axes.set_yticks(range(len(names)), map(shortened, names))
        axes.set(ylim=(max(len(names), 1) - 0.5, -0.5), xlabel=measure)
    if len(series) > 1:
        figure.legend(loc="outside upper center", ncols=min(len(series), 5))
    return figure
