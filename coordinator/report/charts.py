"""The report's figures: charts of the scores, and drawings of the checkpoints' lineage."""

import io
import math
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
from matplotlib import colormaps, rc_context, rcdefaults, rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from coordinator.planning.history import History
from coordinator.report.gains import Gain
from coordinator.report.tables.table import Cell, Table, column_heading
from protocol.checkpoints.manifest import Manifest
from protocol.records import short_id

INK, MUTED, FAINT, ACCENT, SECOND = "#1d2733", "#7d8896", "#d5dae1", "#0b7285", "#e8a13a"
_WIDTH = 9.0

# Matplotlib's settings are global, and the report and the MLflow sync draw in separate threads.
_ONE_AT_A_TIME = threading.Lock()
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "sponge",
    "font.family": ["DejaVu Sans", "sans-serif"],
    "font.size": 9,
    "text.parse_math": False,
    "text.color": INK,
    "axes.edgecolor": FAINT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "ytick.left": False,
    "figure.constrained_layout.use": True,
}

_Bars = tuple[str, Sequence[float | None]]
"""A series' colour, and its value at each clinic."""

_MOST_BOXES = 8


@contextmanager
def report_style() -> Iterator[None]:
    """Draw in the report's style, whatever the user's Matplotlib settings are."""
    with _ONE_AT_A_TIME, rc_context(), warnings.catch_warnings():
        rcdefaults()
        rcParams.update(_STYLE)  # type: ignore[arg-type, unused-ignore]
        # Text stays text, so the browser finds a font for any script.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        yield


def gains_chart(gains: Sequence[Gain]) -> Figure:
    """Chart each clinic's macro AP with the genesis, trained alone, and with the fleet."""
    series = {
        "genesis": (FAINT, [gain.genesis.macro_ap if gain.genesis else None for gain in gains]),
        "alone": (MUTED, [gain.alone.macro_ap if gain.alone else None for gain in gains]),
        "with the fleet": (ACCENT, [gain.fleet.macro_ap if gain.fleet else None for gain in gains]),
    }
    label = "macro average precision on the clinic's test notes"
    return _grouped_bars([gain.clinic for gain in gains], series, label, digits=3)


def traffic_chart(history: History) -> Figure:
    """Chart the bytes that each clinic downloaded and uploaded."""
    by_clinic = [[done for done in history.jobs if done.job.clinic == c] for c in history.clinics]
    series = {
        "pulled": (ACCENT, [sum(done.pulled for done in jobs) / 1e6 for jobs in by_clinic]),
        "pushed": (SECOND, [sum(done.pushed for done in jobs) / 1e6 for jobs in by_clinic]),
    }
    return _grouped_bars(history.clinics, series, "megabytes over the whole study", digits=2)


def heat_map(history: History) -> Figure:
    """Chart each checkpoint's macro AP at each clinic, shading each clinic's column by itself."""
    clinics, checkpoints = history.clinics, history.checkpoints.values()
    scores = [[history.test_score(c, clinic) for clinic in clinics] for c in checkpoints]
    values = [[score.macro_ap if score else None for score in row] for row in scores]
    grid = np.ma.masked_invalid(np.array(values, dtype=float))
    low, high = grid.min(axis=0), grid.max(axis=0)
    shades = (grid - low) / np.ma.maximum(high - low, 1e-9)
    figure = Figure((max(_WIDTH, 2 + 0.55 * len(clinics)), 0.9 + 0.3 * len(checkpoints)))
    axes = _name_rows(figure.subplots(), [checkpoint.name for checkpoint in checkpoints])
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
    """Draw a stacked bar for each key of `shares`, divided among the subnetworks `names`."""
    columns = min(len(names), 6)
    figure = Figure((_WIDTH, 0.7 + 0.28 * (len(shares) + math.ceil(len(names) / columns))))
    axes = _name_rows(figure.subplots(), list(shares))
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


def table_plot(table: Table) -> Figure:
    """Plot a table's first metric and its intervals by method: as curves over a count, or dots."""
    series: dict[str, dict[str, Cell]] = {}
    for row in table.rows:
        if cell := row.cells[0]:
            series.setdefault(row.keys[0], {})[", ".join(row.keys[1:]) or row.keys[0]] = cell
    names = list(dict.fromkeys(name for cells in series.values() for name in cells))
    is_curve, points = table.keys[-1] in ("length", "rank"), sum(map(len, series.values()))
    figure = Figure((_WIDTH, 3 if is_curve else 1.1 + max(0.24 * len(names), 0.1 * points)))
    axes, metric = figure.subplots(), column_heading(table.columns[0])
    for place, (method, cells) in enumerate(series.items()):
        values, lows, highs = np.array(list(cells.values()), dtype=float).T
        colour = colormaps["tab10"](place % 10)
        if is_curve:
            counts = [int(name) for name in cells]
            axes.plot(counts, values, ".-", color=colour, label=method)
            axes.fill_between(counts, lows, highs, color=colour, alpha=0.15, linewidth=0)
        else:
            shift = 0.7 * ((place + 0.5) / len(series) - 0.5) if len(names) < points else 0
            rows = [names.index(name) + shift for name in cells]
            axes.plot(values, rows, "o", markersize=4, color=colour, label=method)
            axes.hlines(rows, lows, highs, color=colour, linewidth=1)
    if is_curve:
        axes.set(xlabel=table.keys[-1], ylabel=metric)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    else:
        _name_rows(axes, names).set_xlabel(metric)
    if len(series) > 1:
        figure.legend(loc="outside upper center", ncols=min(len(series), 5))
    return figure


def _grouped_bars(
    clinics: Sequence[str], series: Mapping[str, _Bars], label: str, digits: int
) -> Figure:
    """Draw a group of horizontal bars for each clinic, with a bar for each series."""
    figure = Figure((_WIDTH, 0.9 + 0.2 * len(series) * len(clinics)))
    axes, step = _name_rows(figure.subplots(), clinics), 0.8 / len(series)
    for place, (name, (colour, values)) in enumerate(series.items()):
        rows = np.arange(len(clinics)) + step * (place + 0.5) - 0.4
        bars = axes.barh(rows, [v or 0 for v in values], step - 0.02, color=colour, label=name)
        texts = ["" if value is None else f"{value:.{digits}f}" for value in values]
        axes.bar_label(bars, texts, padding=3, size=8)
    axes.set(xlim=(0, None), xlabel=label)
    figure.legend(loc="outside upper center", ncols=len(series))
    return figure


def _name_rows(axes: Axes, names: Sequence[str]) -> Axes:
    """Label the rows from the top. A long name keeps its end, where sequences of clinics differ."""
    axes.set_yticks(range(len(names)), [n if len(n) <= 50 else f"…{n[-49:]}" for n in names])
    axes.set_ylim(max(len(names), 1) - 0.5, -0.5)
    return axes


def lineage_graph(history: History, final: Manifest) -> Figure:
    """Draw a study's checkpoints as a tree from left to right, highlighting the way to `final`."""
    checkpoints = history.all_checkpoints.values()
    rows: dict[str, int] = {}
    columns: dict[str, int] = {}
    have_child: set[str] = set()
    for checkpoint in checkpoints:
        parent = checkpoint.parents[0] if checkpoint.parents else None
        columns[checkpoint.id] = columns[parent] + 1 if parent else 0
        if parent is None or parent in have_child:
            rows[checkpoint.id] = max(rows.values(), default=-1) + 1
        else:
            rows[checkpoint.id] = rows[parent]
            have_child.add(parent)

    clinics = [checkpoint.clinic or "" for checkpoint in checkpoints]
    figure, axes = _grid(1 + max(rows.values()), 1 + max(columns.values()), clinics)
    highlighted_ids = {checkpoint.id for checkpoint in history.ancestry(final)}
    for checkpoint in checkpoints:
        column, row = columns[checkpoint.id], rows[checkpoint.id]
        is_main, status = checkpoint.id in highlighted_ids, history.status_of(checkpoint)
        for parent in checkpoint.parents:
            xs = (column - 1, column - 0.5, column - 0.5, column)
            ys = (rows[parent], rows[parent], row, row)
            axes.plot(xs, ys, color=ACCENT if is_main else MUTED, zorder=2 if is_main else 1)
        is_barred = status in ("held", "withdrawn")
        label = f"{checkpoint.step}\n{status if is_barred else short_id(checkpoint.id)}"
        _draw_box(axes, column, row, label, is_main, is_barred)
    return figure


def ancestry_png(ancestry: Sequence[Manifest]) -> bytes:
    """Draw the chain from the genesis to one checkpoint as a PNG.

    A long chain loses its middle, and a round of averaging shows only its average.
    """
    end = ancestry[-1].sequence
    chain = [step for step in ancestry if step.sequence == end[: len(step.sequence)]]
    labels = [f"{checkpoint.step}\n{short_id(checkpoint.id)}" for checkpoint in chain]
    if (hidden := len(labels) - _MOST_BOXES + 1) > 1:
        labels[1 : 1 + hidden] = [f"{hidden} more\nsteps"]
    last, stream = len(labels) - 1, io.BytesIO()
    with report_style():
        figure, axes = _grid(1, len(labels), (label.partition("\n")[0] for label in labels))
        axes.plot((0, last), (0, 0), color=MUTED)
        axes.plot([column + 0.5 for column in range(last)], [0] * last, ">", color=MUTED)
        for column, label in enumerate(labels):
            _draw_box(axes, column, 0, label, is_main=column == last)
        figure.savefig(stream, format="png", dpi=100)
    return stream.getvalue()


def _grid(rows: int, columns: int, names: Iterable[str]) -> tuple[Figure, Axes]:
    """Return an empty figure with a cell for each box, wide enough for the longest name."""
    figure = Figure(((0.6 + 0.075 * max(12, *map(len, names))) * columns, 0.62 * rows))
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-0.5, columns - 0.5), ylim=(rows - 0.5, -0.5))
    axes.set_axis_off()
    return figure, axes


def _draw_box(axes: Axes, x: int, y: int, text: str, is_main: bool, barred: bool = False) -> None:
    fill = SECOND if barred else ACCENT if is_main else FAINT
    box = {"boxstyle": "round,pad=0.4", "fc": fill, "ec": "none"}
    axes.text(x, y, text, ha="center", va="center", color="white" if is_main else INK, bbox=box)
