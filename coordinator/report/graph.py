"""The lineage as a picture."""

from collections.abc import Callable, Sequence

from matplotlib.figure import Figure

from coordinator.report.svg import ACCENT, FAINT, INK, MUTED, SECOND
from protocol.checkpoints.manifest import Manifest
from protocol.records import short_id


def lineage_graph(
    checkpoints: Sequence[Manifest], marked: Sequence[Manifest], standing: Callable[[Manifest], str]
) -> Figure:
    """Parents stand left of their children, and come before them in `checkpoints`."""
    rows: dict[str, int] = {}
    depths: dict[str, int] = {}
    continued: set[str] = set()
    for checkpoint in checkpoints:
        parent = checkpoint.parents[0] if checkpoint.parents else None
        depths[checkpoint.id] = depths[parent] + 1 if parent else 0
        if parent is None or parent in continued:
            rows[checkpoint.id] = max(rows.values(), default=-1) + 1
        else:
            rows[checkpoint.id] = rows[parent]
            continued.add(parent)

    columns, height = 1 + max(depths.values()), 1 + max(rows.values())
    step = 0.6 + 0.075 * max(12, *(len(one.clinic or "") for one in checkpoints))
    figure = Figure((step * columns, 0.62 * height))
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-0.5, columns - 0.5), ylim=(height - 0.5, -0.5))
    axes.set_axis_off()
    highlighted = {one.id for one in marked}
    for checkpoint in checkpoints:
        column, row = depths[checkpoint.id], rows[checkpoint.id]
        main, status = checkpoint.id in highlighted, standing(checkpoint)
        barred = status in ("held", "withdrawn")
        fill = SECOND if barred else ACCENT if main else FAINT
        for parent in checkpoint.parents:
            xs = (column - 1, column - 0.5, column - 0.5, column)
            ys = (rows[parent], rows[parent], row, row)
            axes.plot(xs, ys, color=ACCENT if main else MUTED, zorder=2 if main else 1)
        axes.text(
            column,
            row,
            f"{checkpoint.step}\n{status if barred else short_id(checkpoint.id)}",
            ha="center",
            va="center",
            color="white" if main else INK,
            bbox={"boxstyle": "round,pad=0.4", "fc": fill, "ec": "none"},
        )
    return figure
