"""The report's charts of scores, wins and bytes."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from coordinator.report.gains import Gain
from coordinator.report.svg import ACCENT, FAINT, INK, MUTED, SECOND
from protocol.jobs.results import Score

WIDTH = 9.0


def gains_chart(gains: Sequence[Gain]) -> Figure:
    figure = Figure((WIDTH, 0.9 + 0.6 * len(gains)))
    axes = _rows(figure.subplots(), [gain.clinic for gain in gains])
    series: list[tuple[str, str, list[Score | None]]] = [
        ("genesis", FAINT, [gain.genesis for gain in gains]),
        ("alone", MUTED, [gain.alone for gain in gains]),
        ("with the fleet", ACCENT, [gain.fleet for gain in gains]),
    ]
    for shift, (label, colour, scores) in zip((-0.27, 0, 0.27), series, strict=True):
        values = [score.macro_ap if score else None for score in scores]
        rows = np.arange(len(gains)) + shift
        bars = axes.barh(rows, [value or 0 for value in values], 0.25, color=colour, label=label)
        axes.bar_label(bars, ["" if v is None else f"{v:.3f}" for v in values], padding=3, size=8)
    axes.set(xlim=(0, None), xlabel="macro average precision on the clinic's test notes")
    figure.legend(loc="outside upper center", ncols=3)
    return figure


def heat_map(
    checkpoints: Sequence[str], clinics: Sequence[str], values: Sequence[Sequence[float | None]]
) -> Figure:
    """`values` is `[checkpoints, clinics]`. Each column is shaded from its least to its most."""
    grid = np.ma.masked_invalid(np.array(values, dtype=float))
    low, high = grid.min(axis=0), grid.max(axis=0)
    shades = (grid - low) / np.ma.maximum(high - low, 1e-9)
    figure = Figure((max(WIDTH, 2 + 0.55 * len(clinics)), 0.9 + 0.3 * len(checkpoints)))
    axes = _rows(figure.subplots(), checkpoints)
    edges = (np.arange(size + 1) - 0.5 for size in (len(clinics), len(checkpoints)))
    axes.pcolormesh(*edges, shades, cmap="GnBu", vmin=-0.1, vmax=1.15, edgecolors="white")
    for (row, column), value in np.ma.ndenumerate(grid):
        colour = "white" if shades[row, column] > 0.7 else INK
        axes.text(column, row, f"{value:.3f}", ha="center", va="center", color=colour)
    crowded = len(clinics) * max(map(len, clinics)) > 80
    axes.set_xticks(range(len(clinics)), clinics, rotation=90 if crowded else 0)
    axes.tick_params(bottom=False, labelbottom=False, labeltop=True)
    axes.spines[:].set_visible(False)
    return figure


def wins_chart(shares: Mapping[str, Sequence[float]], names: Sequence[str], label: str) -> Figure:
    """A bar for each key of `shares`, divided among the subnetworks `names`."""
    columns = min(len(names), 6)
    figure = Figure((WIDTH, 0.7 + 0.28 * (len(shares) + -(-len(names) // columns))))
    axes = _rows(figure.subplots(), list(shares))
    table = np.array(list(shares.values()))
    table /= table.sum(axis=1, keepdims=True).clip(min=1e-9)
    colours = colormaps["cividis"](np.linspace(0.05, 0.9, len(names)))
    starts = (table.cumsum(axis=1) - table).T
    for place, (name, widths, start) in enumerate(zip(names, table.T, starts, strict=True)):
        bars = axes.barh(range(len(table)), widths, left=start, color=colours[place], label=name)
        texts = [f"{width:.0%}" if width >= 0.05 else "" for width in widths]
        ink = "white" if place < len(names) / 2 else INK
        axes.bar_label(bars, texts, label_type="center", color=ink, size=8)
    axes.set(xlim=(0, 1), xlabel=label)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper center", ncols=columns)
    return figure


def traffic_chart(clinics: Sequence[str], pulled: Sequence[int], pushed: Sequence[int]) -> Figure:
    figure = Figure((WIDTH, 0.9 + 0.42 * len(clinics)))
    axes = _rows(figure.subplots(), clinics)
    series = ((-0.2, "pulled", ACCENT, pulled), (0.2, "pushed", SECOND, pushed))
    for shift, label, colour, counts in series:
        rows = np.arange(len(clinics)) + shift
        bars = axes.barh(rows, np.array(counts) / 1e6, 0.38, color=colour, label=label)
        axes.bar_label(bars, fmt="%.2f", padding=3, size=8)
    axes.set(xlim=(0, None), xlabel="megabytes over the whole study")
    figure.legend(loc="outside upper center", ncols=2)
    return figure


def _rows(axes: Axes, names: Sequence[str]) -> Axes:
    axes.set_yticks(range(len(names)), [shortened(name) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)
    return axes


def shortened(name: str) -> str:
    """A long sequence differs from its neighbours at its end."""
    return name if len(name) <= 50 else f"…{name[-49:]}"
