"""Drawings of checkpoints and their parents: a study's whole lineage, or one checkpoint's."""

import io
from collections.abc import Iterable, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from coordinator.planning.history import History
from coordinator.report.charts import ACCENT, FAINT, INK, MUTED, SECOND, report_style
from protocol.checkpoints.manifest import Manifest
from protocol.records import short_id

_MOST_BOXES = 8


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
