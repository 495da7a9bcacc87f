"""One checkpoint's way from the genesis, as a picture."""

import io
from collections.abc import Sequence

from matplotlib.figure import Figure

from coordinator.report.svg import ACCENT, FAINT, INK, MUTED, drawing
from protocol.checkpoints.manifest import Manifest
from protocol.records import short_id

_MOST_BOXES = 8


def ancestry_png(ancestry: Sequence[Manifest]) -> bytes:
    """Of a long ancestry it shows the genesis and the end. A round is shown by its average."""
    end = ancestry[-1].sequence
    line = [one for one in ancestry if one.sequence == end[: len(one.sequence)]]
    labels = [f"{one.step}\n{short_id(one.id)}" for one in line]
    if (hidden := len(labels) - _MOST_BOXES + 1) > 1:
        labels[1 : 1 + hidden] = [f"{hidden} more\nsteps"]
    step = 0.65 + 0.075 * max(12, *(len(label.partition("\n")[0]) for label in labels))
    stream = io.BytesIO()
    with drawing():
        figure = Figure((step * len(labels), 0.65))
        figure.set_layout_engine("none")
        axes = figure.add_axes((0, 0, 1, 1), xlim=(-0.5, len(labels) - 0.5), ylim=(-1, 1))
        axes.set_axis_off()
        axes.plot((0, len(labels) - 1), (0, 0), color=MUTED)
        axes.plot([n + 0.5 for n in range(len(labels) - 1)], [0] * len(labels[1:]), ">", c=MUTED)
        for place, label in enumerate(labels):
            own = place == len(labels) - 1
            box = {"boxstyle": "round,pad=0.4", "fc": ACCENT if own else FAINT, "ec": "none"}
            axes.text(
                place, 0, label, ha="center", va="center", c="white" if own else INK, bbox=box
            )
        figure.savefig(stream, format="png", dpi=100)
    return stream.getvalue()
